"""Hooks, custom functions, modes, repeated backward, and derivatives of whole functions."""

from tests.table import Case, floats

X = floats(3)


def hooks(torch, x):
    seen = []
    y = x * 2
    y.retain_grad()
    y.register_hook(lambda grad: grad + 1)
    y.register_hook(seen.append)
    with y.register_hook(lambda grad: grad * 0):
        pass
    x.register_hook(lambda grad: grad * 10)
    x.register_post_accumulate_grad_hook(lambda leaf: seen.append(leaf.grad * 1))
    (y[0] * y[1] + y.sum()).backward()
    return seen, y.grad, x.grad


def kept_gradients_stay_as_they_were(torch, x):
    seen = []
    y = x * 2
    first = y[0]
    z = y + 0
    z.register_hook(seen.append)
    z[1] = first * 3
    upstream = torch.ones(3)
    torch.autograd.backward([z, y], [upstream, upstream])
    return seen, upstream, x.grad


def twice(retain):
    def case(torch, x):
        loss = (x * x).sum()
        loss.backward(retain_graph=retain)
        loss.backward()
        return x.grad

    return case


def chosen_inputs(torch, x, y):
    (x * y).sum().backward(inputs=[y])
    unused = torch.autograd.grad((x * x).sum(), [x, y], allow_unused=True)
    return x.grad, y.grad, unused


def graph_in_grad(torch, x):
    (x**3).sum().backward(create_graph=True)
    slope, x.grad = x.grad, None
    return slope


def custom(torch, x, y):
    class Both(torch.autograd.Function):
        @staticmethod
        def forward(ctx, a, b, scale):
            product, order = a * b * scale, a.argsort()
            ctx.save_for_backward(a, b)
            ctx.mark_non_differentiable(order)
            ctx.scale = scale
            return product, a + b, order

        @staticmethod
        def backward(ctx, grad, other, _):
            a, b = ctx.saved_tensors
            return grad * b * ctx.scale + other, grad * a * ctx.scale + other, None

    product, _, order = Both.apply(x, y, 2.0)
    return product, order, product.grad_fn.name()


def custom_in_place(torch, x):
    class Double(torch.autograd.Function):
        @staticmethod
        def forward(ctx, a):
            ctx.mark_dirty(a)
            return a.mul_(2)

        @staticmethod
        def backward(ctx, grad):
            return grad * 2

    y = x.clone()
    Double.apply(y[1:])
    return y


def stale(change):
    def case(torch, x):
        y = x.exp()
        change(torch, y)
        return y

    return case


def custom_by_name(torch, x, y):
    class Product(torch.autograd.Function):
        @staticmethod
        def forward(ctx, a, b, scale=2):
            ctx.save_for_backward(a, b)
            return a * b * scale

        @staticmethod
        def vjp(ctx, grad):
            a, b = ctx.saved_tensors
            return grad * b, grad * a, None

    return Product.apply(x, b=y)


def write_to_a_custom_view(torch, x):
    class Same(torch.autograd.Function):
        forward = backward = staticmethod(lambda ctx, value: value)

    doubled = x * 2
    Same.apply(doubled).mul_(3)
    return doubled


def without_grad(torch, y):
    with torch.no_grad():
        y[0] = 1


def modes(torch, x):
    with torch.no_grad():
        off = x * 2
        with torch.enable_grad():
            on = x * 2
    with torch.inference_mode():
        inferred = x * 2
    return off, on, inferred, torch.no_grad()(torch.sin)(x), torch.autograd.Variable(x)


def failure_leaves_all_usable(torch, x):
    y = x * x
    handle = y.register_hook(lambda grad: 1 / 0)
    try:
        y.sum().backward(retain_graph=True)
    except ZeroDivisionError:
        handle.remove()
    y.sum().backward()
    return torch.is_grad_enabled(), x.grad


def anomaly(torch, x):
    with torch.autograd.set_detect_anomaly(True):
        try:
            ((x * 0).sqrt() * 0).sum().backward()
        except RuntimeError as error:
            return str(error)


def whole_functions(torch, x, y):
    def pair(a, b):
        return a.outer(b).sin(), a * a

    def number(a, b):
        return (a**3 * b).sum()

    functional = torch.autograd.functional
    return (
        functional.jacobian(pair, (x, y), create_graph=True),
        functional.hessian(number, (x, y)),
        functional.jvp(pair, (x, y), (y, x)),
        functional.vjp(torch.exp, x, y),
        functional.hvp(number, (x, y), (y, x)),
        functional.vhp(number, (x, y), (y, x), create_graph=True),
    )


def transforms(torch, x, rows):
    func, layer = torch.func, torch.nn.Linear(3, 1)
    weights = {"weight": x.unsqueeze(0), "bias": x[:1]}

    def loss(weights, row):
        return func.functional_call(layer, weights, (row,)).tanh().sum()

    each = func.vmap(func.grad(loss), in_dims=(None, 0))(weights, rows)
    with torch.no_grad():
        curvature = func.grad(func.grad(torch.sin))(x[0])
    value, pull = func.vjp(torch.mul, x, rows)
    return (
        [*each.values(), curvature, value, pull(rows), layer.weight.is_leaf],
        func.jacrev(lambda a, b: (a * b).sin(), argnums=(0, 1))(x, rows),
        func.hessian(lambda a: a.prod())(x),
        func.jvp(torch.outer, (x, x), (rows[0], rows[1])),
        func.grad_and_value(lambda a: ((a * a).sum(), a + 1), has_aux=True)(x.detach()),
        torch.vmap(torch.dot, in_dims=(1, 1))(rows, rows),
    )


def checked(torch, x):
    check, wrong = torch.autograd.gradcheck, lambda a: a * a.detach()
    second = torch.autograd.gradgradcheck(lambda a: a.sin() * a[0], (x,))
    return check(torch.outer, (x, x)), second, check(wrong, x, raise_exception=False)


CASES = [
    Case("hooks", hooks, X),
    Case("kept gradients", kept_gradients_stay_as_they_were, X),
    Case("backward twice", twice(False), X),
    Case("backward twice, retained", twice(True), X),
    Case("chosen inputs", chosen_inputs, X, X),
    Case("graph in grad", graph_in_grad, X),
    Case("custom", custom, X, X, order=2),
    Case("custom in place", custom_in_place, X),
    Case("custom with inputs by name", custom_by_name, X, X),
    Case("write to a custom view", write_to_a_custom_view, X),
    Case(
        "a hook that gives a number", lambda torch, x: (x.register_hook(len), x.sum().backward()), X
    ),
    Case("stale through a view", stale(lambda torch, y: y[:1].zero_()), X),
    Case("stale through detach", stale(lambda torch, y: y.detach().zero_()), X),
    Case("stale under no_grad", stale(without_grad), X),
    Case("not stale through data", stale(lambda torch, y: y.data.mul_(2)), X),
    Case("write to a view of a leaf", lambda torch, x: x[0].zero_(), X),
    Case("not a number", lambda torch, x: (x * 2).backward(), X),
    Case("modes", modes, X),
    Case("failure in backward", failure_leaves_all_usable, X),
    Case("anomaly", anomaly, X),
    Case("whole functions", whole_functions, X, X),
    Case("transforms", transforms, X, floats(2, 3)),
    Case("gradcheck", checked, floats(3, dtype="float64"), devices=["cpu", "wasm"]),
]
