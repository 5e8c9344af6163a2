"""Sparse tensors. Where PyTorch lacks an operation for them, its dense one gives the answer."""

import copy

from tests.table import Case, floats

INDICES = [[2, 0, 2, 1, 0], [1, 3, 1, 0, 0]]  # one place occurs twice
VALUES, BLOCKS, DENSE = floats(5), floats(5, 2), floats(3, 4)


def made(torch, values):
    return torch.sparse_coo_tensor(INDICES, values, (3, 4, *values.shape[1:]))


def like_dense(function):
    """Run a function on a sparse tensor, and compare with what PyTorch gives for a dense one."""

    def case(torch, values, *others):
        x = made(torch, values)
        if torch.__name__ == "torch":  # whose to_dense() would lose second derivatives
            x = torch.zeros(x.shape).index_put(tuple(x._indices()), values, accumulate=True)
        return [result.to_dense() for result in function(torch, x, *others)]

    return case


def parts(torch, values):
    x = made(torch, values)
    whole = x.coalesce()
    facts = x.is_coalesced(), x._nnz(), x.sparse_dim(), x.dense_dim(), x.shape, x.layout
    return facts, whole.indices(), whole.values(), x.to_dense(), repr(copy.deepcopy(x.detach()))


def from_dense(torch, x):
    kept = x.detach() * (x > 0)
    return [(s.indices(), s.values()) for s in (kept.to_sparse(), kept.to_sparse(1))]


def leaf_gradient(torch, values, x):
    leaf = made(torch, values.detach()).coalesce().requires_grad_()
    torch.sparse.mm(leaf, x.t()).square().sum().backward()
    return leaf.grad.to_dense(), leaf.grad.is_sparse, x.grad


def enormous(torch, values):
    indices = torch.tensor(INDICES) * 300_000
    x = torch.sparse_coo_tensor(indices, values, (10**6, 10**6))
    product = (x + x.t()) @ torch.ones(10**6, 1)
    return product[::300_000], torch.sparse.sum(x * 2, 1).coalesce().values()


def as_a_buffer(torch, values):
    module = torch.nn.Module()
    module.register_buffer("edges", made(torch, values.detach()))
    twin = copy.deepcopy(module).float()
    twin.edges *= 2
    module.load_state_dict(twin.state_dict())
    total = torch.ones(3, 4)
    total += module.edges
    return total


def elementwise(torch, x, dense):
    y = (dense.detach() > 0).to(dense.dtype)
    y = y.to_sparse() if x.is_sparse else y
    return x + y, x - 2 * y, x * y, dense * x, dense + x, x / 4, torch.sin(x), x**2, x * dense[0]


def rearranged(torch, x):
    joined = torch.cat([x, x], 1), torch.cat([x, x], 2), torch.stack([x, x])
    return *joined, x.reshape(2, 6, 2), x.reshape(-1, 3), x.transpose(0, 1), x[2], x[0, 3]


def products(torch, x, dense):
    batch = torch.stack([dense, dense * 2]).mT
    return x @ dense.t(), torch.mm(x.t(), dense), dense.t() @ x, x @ dense[0], x @ x.t(), x @ batch


CASES = [
    Case("parts", parts, BLOCKS),
    Case("from dense", from_dense, DENSE),
    Case("empty", lambda torch: repr(torch.sparse_coo_tensor(size=(2, 3)))),
    Case("values need coalescing", lambda torch, v: made(torch, v).values(), VALUES),
    Case("no such operation", lambda torch, v: made(torch, v).cos(), VALUES),
    Case("leaf gradient", leaf_gradient, VALUES, DENSE),
    Case("as a buffer", as_a_buffer, VALUES),
    Case("enormous", enormous, VALUES, order=0),
    Case("softmax", lambda torch, v: torch.sparse.softmax(made(torch, v), 1).to_dense(), VALUES),
    Case("elementwise", like_dense(elementwise), VALUES, DENSE),
    Case("rearranged", like_dense(rearranged), BLOCKS),
    Case(
        "sums",
        like_dense(lambda torch, x: (x.sum(), x.sum(1), x.sum((0, 2), True), x.mean(0))),
        BLOCKS,
    ),
    Case("products", like_dense(products), VALUES, DENSE, order=2),
]
