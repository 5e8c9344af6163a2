"""Good calls of the public API, spoilt at random, under a watcher that checks every launch."""

import random
import warnings

import numpy as np

import tensorweb as tw
from tensorweb.backends import dispatch, kernels

REFUSALS = (RuntimeError, ValueError, IndexError, TypeError, ArithmeticError, AssertionError)
BAD_NUMBERS = [-1, 0, 1, 2, 3, 7, -7, 2**31, 2**32, 2**32 + 1, -(2**32), 2**63 - 1, -(2**63)]


class Inspector(dispatch.Watcher):
    """Refuses a launch that leaves its storages, or whose shapes break the kernel's description."""

    def __init__(self):
        self.launches = 0
        self.faults = []

    def launch(self, plan, operands):
        self.launches += 1
        layouts = plan.outputs + plan.inputs
        is_inside = all(map(lies_inside, operands, layouts))
        if not (is_inside and shapes_fit(plan.kernel, *[each.shape for each in layouts])):
            self.faults.append(f"{type(plan.kernel).__name__} on {layouts}")
            raise RuntimeError("refused")
        super().launch(plan, operands)


def lies_inside(array, layout):
    storage, (low, high) = array._storage, layout.reach
    is_inside = array._offset + low >= 0 and array._offset + high <= storage.size
    return not layout.size or (is_inside and storage.dtype is layout.dtype)


def shapes_fit(kernel, output, *inputs):
    if not isinstance(kernel, kernels.Kernel) or any(0 in shape for shape in inputs):
        return True  # a step of a recipe, or work that reaches no back end
    count = getattr(kernel, "arity", len(inputs))
    if any(shape != output for shape in inputs[count:]):
        return False
    if hasattr(kernel, "window") and max(abs(n) for part in kernel.window for n in part) >= 2**30:
        return False
    match kernel, inputs[:count]:
        case (kernels.Matmul(), (a, b)):
            return (a[:-1], a[-1], b[:-2], b[-1]) == (output[:-1], b[-2], a[:-2], output[-1])
        case (kernels.Reduce(), (first, *others)):
            kept = tuple(1 if axis in kernel.axes else size for axis, size in enumerate(first))
            return output == kept and all(shape == first for shape in others)
        case (kernels.Gather(), (source, *indices)):
            return places_fit(source[kernel.indexed :], output, indices)
        case (kernels.Scatter(), (values, *indices)):
            return places_fit(output[kernel.indexed :], values, indices)
        case (kernels.Convolution(), (image, weight)):
            return images_fit(kernel, image, weight, output)
        case (kernels.ConvolutionInputGradient(), (gradient, weight)):
            return images_fit(kernel, output, weight, gradient)
        case (kernels.ConvolutionWeightGradient(), (gradient, image)):
            return images_fit(kernel, image, output, gradient)
        case (kernels.Pool() | kernels.MaxPoolGradient(), (first, *_)):
            return first[:2] == output[:2]
        case (kernels.Attention(), (q, k, v, *mask)):
            fits = (q[:-2], q[-1], v[:-1], output) == (k[:-2], k[-1], k[:-1], (*q[:-1], v[-1]))
            return fits and mask in ([], [(*q[:-1], k[-2])])
    return all(shape == output for shape in inputs[:count])


def places_fit(moving, positions, indices):
    follows = all(size in (1, most) or size > most for size, most in zip(moving, positions))
    return follows and len(moving) == len(positions) and all(s == positions for s in indices)


def images_fit(kernel, image, weight, result):
    channels = (image[0], image[1], result[1]) == (result[0], weight[1] * kernel.groups, weight[0])
    return channels and weight[2:] == kernel.window.size and not weight[0] % kernel.groups


class Draw:
    """Gives a call its tensors and numbers. The draws numbered in `spoilt` are wrong."""

    def __init__(self, chance, spoilt=()):
        self.chance, self.spoilt, self.count = chance, spoilt, 0
        self.margins = []  # each tensor lies between two values that must never change

    def is_spoilt(self):
        self.count += 1
        return self.count in self.spoilt

    def n(self, number):
        return self.chance.choice(BAD_NUMBERS) if self.is_spoilt() else number

    def shape(self, shape):
        if not self.is_spoilt():
            return shape
        at, size = self.chance.randint(0, len(shape)), self.chance.choice([0, 1, 2, 3, 5, 9])
        replaced, added, removed = [((size,), 1), ((size,), 0), ((), 1)]
        new, old = self.chance.choice([replaced, replaced, added, removed])
        return (*shape[:at], *new, *shape[at + old :])

    def placed(self, values):
        whole = tw.cat([values.new_ones(4), values.flatten(), values.new_ones(4)])
        self.margins += [whole[:4], whole[-4:]]
        return whole[4:-4].view(values.shape).detach()

    def __call__(self, *shape):
        """Floats, which need a gradient if that is on."""
        return self.placed(tw.rand(self.shape(shape))).requires_grad_(tw.is_grad_enabled())

    def fixed(self, *shape):
        return self(*shape).detach()

    def mask(self, *shape):
        return self.placed(tw.rand(self.shape(shape)) < 0.5)

    def index(self, size, *shape):
        values = tw.randint(size, self.shape(shape))
        values.view(-1)[-1:] = self.n(size - 1)
        return self.placed(values)


def changed_before_backward(d, function):
    x = d(4, 6)
    result = function(x)
    x.data = d(4, 6)
    return result


def changed_under_a_view(d):
    base = d(4, 6) * 1
    view = base[1:3]
    base.data = base.data.as_strided((d.n(4), d.n(6)), (d.n(6), 1))
    return view.mul_(d(2, 6)), base


def changed_between_steps(d, kind):
    weight = d(4, 6)
    optimiser = kind([weight])
    weight.grad = tw.ones_like(weight)
    optimiser.step()
    saved = optimiser.state_dict()
    saved["state"][0] = {k: d.fixed(*v.shape) for k, v in saved["state"][0].items()}
    optimiser.load_state_dict(saved)
    weight.data, weight.grad.data = d(4, 6), d(4, 6)
    optimiser.step()


def changed_between_replays(d):
    weight = d.fixed(6, 5)
    function = tw.compile(lambda x: (x @ weight).relu())
    for _ in range(2):
        function(tw.ones(4, 6))
    weight.resize_(d.n(6), d.n(5))
    weight.set_(d.fixed(6, 5)) if d.n(0) else None
    return function(d.fixed(4, 6))


def wrong_gradient(d):
    class Wrong(tw.autograd.Function):
        forward = staticmethod(lambda context, x: x * 2)
        backward = staticmethod(lambda context, grad: d(2, 6))

    return Wrong.apply((d(4, 5) @ d(5, 6))[1:3])


def with_parameters(d, module):
    for tensor in [*module.parameters(), *module.buffers()]:
        tensor.data = d(*tensor.shape).to(tensor.dtype)
    return module


def good_calls():
    nn, F = tw.nn, tw.nn.functional
    return [
        lambda d: d(4, 5) + d(4, 5) * d(5),
        lambda d: d.fixed(4, 5).addcmul_(d(4, 5), d(4, 1)),
        lambda d: tw.add(d.fixed(4, 5), d.fixed(5), out=d.fixed(4, 5).clone()),  # it may grow
        lambda d: d.fixed(4, 5).copy_(d(4, 5)),
        lambda d: tw.where(d.mask(4, 5), d(4, 5), d(5)),
        lambda d: d(2, 4, 5) @ d(2, 5, 3),
        lambda d: tw.baddbmm(d(4, 3), d(2, 4, 5), d(2, 5, 3)),
        lambda d: tw.einsum("ii,ij,bj->b", d(4, 4), d(4, 5), d(2, 5)),
        lambda d: tw.tensordot(d(3, 4), d(4, 5), ([d.n(1)], [d.n(0)])),
        lambda d: (tw.cross(d(4, 3), d(4, 3), dim=d.n(1)), tw.cdist(d(4, 3), d(5, 3))),
        lambda d: d(4, 6).as_strided((d.n(3), d.n(2)), (d.n(6), d.n(2)), d.n(5)) + 1,
        lambda d: d(4, 6).view(d.n(3), d.n(8)).expand(d.n(2), d.n(3), -1) + 1,
        lambda d: d(4, 6).narrow(d.n(1), d.n(2), d.n(3)).select(d.n(0), d.n(3)) + 1,
        lambda d: d(4, 6).unfold(d.n(1), d.n(3), d.n(2)) + 1,
        lambda d: d(4, 6).diagonal(d.n(1), d.n(0), d.n(1)) + 1,
        lambda d: d(4, 6)[d.n(1) : d.n(4) : d.n(2), d.n(5)] + 1,
        lambda d: [part + 1 for part in d(4, 6).split([d.n(2), d.n(4)], d.n(1))],
        lambda d: [part + 1 for part in d(4, 6).tensor_split([d.n(2), d.n(4)], d.n(1))],
        lambda d: d(4, 6).unflatten(d.n(1), (d.n(2), d.n(3))).movedim(d.n(0), d.n(2)) + 1,
        lambda d: d.fixed(4, 6).resize_(d.n(2), d.n(5)) + 1,
        lambda d: tw.empty_strided((d.n(2), d.n(5)), (d.n(5), d.n(1))).zero_(),
        lambda d: tw.cat([d(4, 2), d(4, 3)], d.n(1)),
        lambda d: tw.stack([d(4, 2), d(4, 2)], d.n(1)),
        lambda d: d(4, 6).roll(d.n(2), d.n(1)).flip(d.n(0)).repeat(d.n(2), d.n(1)),
        lambda d: (d(4, 6).tril(d.n(1)), d(4).diag(d.n(1)), d(2, 4).diag_embed(d.n(1))),
        lambda d: d(4, 6)[d.index(4, 3), d.index(6, 3)],
        lambda d: d(4, 6)[d.mask(4)],
        lambda d: d.fixed(4, 6).index_put_((d.index(4, 3),), d(3, 6), accumulate=True),
        lambda d: d.fixed(4, 6).__setitem__((d.mask(4), d.n(2)), d()),
        lambda d: d(4, 6).gather(d.n(1), d.index(6, 4, 3)),
        lambda d: d(4, 6).scatter_add(d.n(1), d.index(6, 4, 3), d(4, 3)),
        lambda d: d(4, 6).scatter_reduce(d.n(0), d.index(4, 3, 6), d(3, 6), "amax"),
        lambda d: d(4, 6).index_select(d.n(1), d.index(6, 3)),
        lambda d: d(4, 6).index_add(d.n(1), d.index(6, 3), d(4, 3)),
        lambda d: d.fixed(4, 6).index_copy_(d.n(0), d.index(4, 2), d(2, 6)),
        lambda d: (d(4, 6).take(d.index(24, 5)), d(4, 6).take_along_dim(d.index(6, 4, 2), d.n(1))),
        lambda d: d(4, 6).masked_scatter(d.mask(4, 6), d(24)),
        lambda d: d(4, 6).repeat_interleave(d.index(3, 4), d.n(0)),
        lambda d: tw.searchsorted(d.fixed(2, 6), d.fixed(2, 3), sorter=d.index(6, 2, 6)),
        lambda d: tw.bincount(d.index(4, 6), d.fixed(6), d.n(2)),
        lambda d: (d(4, 6).topk(d.n(2), d.n(1)), d(4, 6).kthvalue(d.n(2), d.n(0))),
        lambda d: (d(4, 6).sort(d.n(1)), d(4, 6).cumsum(d.n(0)), d(4, 6).median(d.n(1))),
        lambda d: (d(4, 6).max(d.n(1)), d(4, 6).var(d.n(0)), d(4, 6).log_softmax(d.n(1))),
        lambda d: tw.multinomial(d.fixed(2, 6), d.n(3)),
        lambda d: F.linear(d(4, 5), d(3, 5), d(3)),
        lambda d: F.bilinear(d(4, 5), d(4, 2), d(3, 5, 2), d(3)),
        lambda d: F.conv1d(d(2, 4, 9), d(6, 4, 3), d(6), d.n(2), d.n(1), d.n(1)),
        lambda d: F.conv2d(d(2, 4, 6, 6), d(6, 2, 3, 3), d(6), d.n(1), d.n(1), d.n(1), d.n(2)),
        lambda d: F.conv2d(d(1, 4, 5, 5), d(4, 1, 1, 1), None, d.n(1), d.n(0), d.n(1), d.n(4)),
        lambda d: F.conv_transpose2d(d(1, 4, 3, 3), d(4, 2, 2, 2), d(2), d.n(2), d.n(0), d.n(1)),
        lambda d: F.max_pool2d(d(2, 4, 6, 6), d.n(3), d.n(2), d.n(1), d.n(1), True),
        lambda d: F.avg_pool2d(d(2, 4, 6, 6), d.n(3), d.n(2), d.n(1)),
        lambda d: F.adaptive_avg_pool2d(d(2, 4, 6, 6), (d.n(4), d.n(3))),
        lambda d: F.max_unpool2d(d(1, 2, 2, 2), d.index(16, 1, 2, 2, 2), d.n(2)),
        lambda d: F.unfold(d(1, 2, 5, 5), d.n(2), d.n(1), d.n(1), d.n(2)),
        lambda d: F.fold(d(1, 8, 9), (d.n(4), 4), d.n(2), d.n(1), d.n(0), d.n(1)),
        lambda d: F.pad(d(2, 4, 5), (d.n(1), d.n(-2), d.n(0), d.n(2))),
        *[
            lambda d, mode=mode: F.pad(d(2, 4, 5), (d.n(1), d.n(2)), mode)
            for mode in ("reflect", "replicate", "circular")
        ],
        lambda d: F.interpolate(d(1, 2, 4, 5), (d.n(6), d.n(3)), mode="bilinear"),
        lambda d: F.grid_sample(d(1, 2, 4, 5), d(1, 3, 3, 2) * d.n(1), align_corners=False),
        lambda d: F.pixel_shuffle(d(1, 8, 2, 3), d.n(2)),
        lambda d: F.batch_norm(d(4, 3, 2), d.fixed(3), d.fixed(3), d(3), d(3), training=True),
        lambda d: F.batch_norm(d(4, 3, 2), d.fixed(3), d.fixed(3), d(3), d(3)),
        lambda d: F.layer_norm(d(4, 6), [d.n(6)], d(6), d(6)),
        lambda d: F.group_norm(d(2, 6, 3), d.n(2), d(6), d(6)),
        lambda d: F.prelu(d(2, 6, 3), d(6)),
        lambda d: F.scaled_dot_product_attention(d(2, 6, 4), d(2, 7, 4), d(2, 7, 3), d(6, 7)),
        lambda d: F.embedding(d.index(5, 2, 3), d(5, 4), d.n(0)),
        lambda d: F.embedding_bag(d.index(5, 6), d(5, 4), tw.tensor([d.n(0), d.n(2)])),
        lambda d: F.one_hot(d.index(5, 3), d.n(5)),
        lambda d: F.cross_entropy(d(4, 5), d.index(5, 4), d.fixed(5), ignore_index=d.n(-100)),
        lambda d: F.binary_cross_entropy_with_logits(d(4, 5), d(4, 5), pos_weight=d.fixed(5)),
        lambda d: with_parameters(d, nn.LSTM(3, 4))(d(2, 2, 3), (d(1, 2, 4), d(1, 2, 4)))[0],
        lambda d: with_parameters(d, nn.GRUCell(3, 4))(d(2, 3), d(2, 4)),
        lambda d: with_parameters(d, nn.MultiheadAttention(4, 2))(
            d(6, 2, 4), d(5, 2, 4), d(5, 2, 4), d.mask(2, 5), False, d(6, 5)
        )[0],
        lambda d: tw.sparse_coo_tensor(d.index(4, 2, 3), d(3), (d.n(4), 4)) @ d(4, 2),
        lambda d: tw.view_as_real(tw.fft.rfft(d(2, 8), d.n(8), d.n(1))),
        lambda d: changed_before_backward(d, lambda x: x[3, 2:] * 2),
        lambda d: changed_before_backward(d, lambda x: x[tw.tensor([3])] + x.diagonal().sum()),
        lambda d: changed_before_backward(d, lambda x: x.t() @ x),
        lambda d: changed_before_backward(d, lambda x: x.gather(1, tw.full((4, 2), 5))),
        lambda d: changed_between_steps(d, tw.optim.Adam),
        changed_under_a_view,
        changed_between_replays,
        wrong_gradient,
    ]


def tensors_in(value):
    if isinstance(value, (list, tuple)):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if isinstance(value, tw.Tensor) else []


def attempt(call, draw):
    results = tensors_in(call(draw))
    for result in results:
        if result.requires_grad:
            result.sum().backward(retain_graph=True)
        result.sum().item()


def refusals_of_numpy_integers(device):
    """The good calls that fail when their integers come from numpy. Caches must be empty."""

    class FromNumpy(Draw):
        def n(self, number):
            return np.int64(number) if type(number) is int else number

    faults = []
    for call in good_calls():
        try:
            with tw.device(device), warnings.catch_warnings(action="ignore"):
                attempt(call, FromNumpy(random.Random(0)))
        except Exception as error:
            faults.append(f"line {call.__code__.co_firstlineno}: {error!r}")
    return faults


def misuse(device, seeds, note=lambda text: None):
    """The faults that one spoilt call for each seed shows, and the count of launches checked."""
    calls, inspector, counts, faults = good_calls(), Inspector(), {}, []
    for seed in seeds:
        chance, call = random.Random(seed), calls[seed % len(calls)]
        where = f"seed {seed}, line {call.__code__.co_firstlineno}"
        note(where)
        tw.manual_seed(seed)
        with tw.device(device), warnings.catch_warnings(action="ignore"):
            if call not in counts:
                draw = Draw(chance)
                attempt(call, draw)
                counts[call], chance = draw.count, random.Random(seed)
            draw = Draw(chance, chance.choices(range(1, counts[call] + 1), k=chance.randint(1, 3)))
            try:
                with tw.set_grad_enabled(chance.random() < 0.6):
                    dispatch.watched_by(inspector, attempt, call, draw)
            except REFUSALS:
                pass
            except Exception as error:
                faults.append(f"{where}: {error!r}")
            try:
                tw.zeros(1).item()
            except IndexError:  # webgl reports an index at the next read
                pass
            if not all(margin.tolist() == [1] * 4 for margin in draw.margins):
                faults.append(f"{where}: a value beside a tensor has changed")
        faults += [f"{where}: {fault}" for fault in inspector.faults]
        inspector.faults.clear()
    return faults, inspector.launches
