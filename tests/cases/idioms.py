"""Spellings that tutorials and model code use, and the mistakes that their readers make."""

import copy
import pickle

import numpy as np

from tests.table import Case, exactly, floats, integers

X, V = floats(3, 4), floats(4)


def factor_first(torch, x, y):
    x = x.clone()
    return x.add_(-0.5, y), x.addcmul(2, y, y), x.clone().addcdiv_(0.1, y, y * y + 1)


def storage(torch, x):
    x = x.detach().clone()
    memory = x[1].storage()
    memory[0] = 2.0
    return x, len(memory), memory[5], memory.tolist(), memory.data_ptr() == x.data_ptr()


def default_tensor_type(torch):
    try:
        torch.set_default_tensor_type("torch.DoubleTensor")
        return torch.get_default_dtype()
    finally:
        torch.set_default_tensor_type(torch.FloatTensor)


def complex_noise(torch):
    z = torch.randn_like(torch.rand(4000, dtype=torch.cfloat))
    return z.dtype, z.shape, bool(abs(z.abs().square().mean() - 1) < 0.1)


def complex_dtypes(torch, x):
    z = torch.complex(x, x * 2)
    same = torch.ones_like(z), z.view(2, -1), x == 1j
    return *same, z.detach().view(torch.float32), torch.zeros_like(z, dtype=torch.float32)


def ensemble(torch, x):
    models = [torch.nn.Linear(4, 1, bias=False) for _ in x]
    for model, row in zip(models, x):
        model.weight.data = row.detach()[None]

    def predict(parameters):
        return torch.func.functional_call(models[0], parameters, x, strict=True)

    return torch.vmap(predict, chunk_size=2)(torch.func.stack_module_state(models)[0])


def same_noise(torch, x):
    noise = torch.vmap(lambda row: torch.rand(4), randomness="same")(x)
    return noise - noise[0]


def columns_of_a_jacobian(torch, a, b, x):
    return torch.func.jacfwd(lambda a, b: (a * x + b[0] * b[1]).sin(), (0, 1))(a, b)


def triangular_batches(torch, a, b):
    a, solve = a + 4 * torch.eye(5), torch.linalg.solve_triangular
    return solve(a, b, upper=True), solve(a[0], b, upper=False), torch.linalg.solve(a[0], b)


def leading_components(torch, left, right):
    a = (left @ right).detach() + 1
    u, s, v = torch.pca_lowrank(a, 3)
    return s, u * s @ v.mT, torch.svd_lowrank(a.to_sparse(), 4)[1]


def dims_in_a_tensor(torch, x):
    dim, results = torch.tensor(0), []
    for _ in range(2):
        results += x.unsqueeze(dim), x.transpose(dim, 1), torch.cat([x, x], dim), x.sum(dim)
        dim += 1
    return results


def out_of_another_shape(torch, x):
    memory = x.new_zeros(14)
    torch.add(x, 1, out=memory[1:13])
    return memory


CASES = [
    Case("in-place functions", lambda torch, x: torch.clamp_(torch.tanh_(x * 1), min=0), X),
    Case("dims in a tensor", dims_in_a_tensor, X),
    Case("out of another shape", out_of_another_shape, X, order=0),
    Case("ldexp", lambda torch, x: x.ldexp(torch.tensor(150)), exactly([1e-30]), order=0),
    Case("factor first", factor_first, X, X),
    Case("storage", storage, X, order=0),
    Case("default tensor type", default_tensor_type, devices=["cpu"]),
    Case("pickled functions", lambda torch, x: pickle.loads(pickle.dumps(torch.tanh))(x), X),
    Case(
        "copied formats",
        lambda torch: copy.deepcopy(torch.preserve_format) is torch.preserve_format,
    ),
    Case("copy by position", lambda torch, x: x.to(x.dtype, False, True) is x, X),
    Case("an array for a tensor", lambda torch: torch.argmax(np.ones(2))),
    Case("a list for a tensor", lambda torch, x: torch.matmul(x, [1.0] * 4), X),
    Case("a float for a count", lambda torch, x: x.repeat_interleave(2.5), V),
    Case(
        "numpy integers",
        lambda torch, x, keys: (
            torch.searchsorted(keys, np.int64(2**40 + 1)),
            torch.linalg.norm(x[0], np.int64(1)),
            torch.fft.rfft(x, dim=np.int64(0)),
            torch.tensor([np.int16(1), np.int32(2)]),
        ),
        X,
        exactly([2**40, 2**40 + 1], "int64"),
    ),
    Case(
        "ranges",
        lambda torch: (
            torch.range(1, 4),
            torch.range(0, 1, 0.3),
            torch.arange(5 / 2, dtype=torch.long),
            [torch.kaiser_window(n, periodic) for n in (1, 6) for periodic in (True, False)],
        ),
    ),
    Case(
        "samples keep their history",
        lambda torch, x: (
            torch.normal(x, 0.0),
            torch.bernoulli(x * 0),
            torch.normal(x[0, 0].detach(), 0, (3,)),
        ),
        X,
    ),
    Case("quantile out of range", lambda torch, x: x.quantile(x.new_tensor(1.05)), V),
    Case("complex noise", complex_noise),
    Case("complex dtypes", complex_dtypes, X),
    Case("complex norms", lambda torch, x: torch.linalg.norm(torch.complex(x, x + 1), 3), V),
    Case(
        "typed sparse",
        lambda torch, at, x: torch.sparse.FloatTensor(at, x, torch.Size([3, 3])).to_dense(),
        integers(2, 4, low=0, high=3),
        V,
    ),
    Case("ensemble", ensemble, X, order=0),
    Case("same noise", same_noise, X, order=0),
    Case("columns of a Jacobian", columns_of_a_jacobian, V, floats(2), X),
    Case("distances", lambda torch, x: [torch.pdist(x, p) for p in (1, 2, 3, np.inf)], X),
    Case("few long windows", lambda torch, x: x.unfold(0, 9, 2), floats(12, 2)),
    Case("wrapped diagonal", lambda torch, x: x.clone().fill_diagonal_(1, True), floats(8, 2)),
    Case("triangular batches", triangular_batches, floats(2, 5, 5), floats(2, 5, 3), order=2),
    Case("leading components", leading_components, floats(70, 3), floats(3, 60), tolerance=2e-4),
]
