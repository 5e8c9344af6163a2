"""Recognises the layers that exporters spell out in small nodes, so that they reach tuned kernels.

Each replacement computes the same function, with the same gradients. Operators in the domain
`tensorweb` exist only for these rules.
"""

from __future__ import annotations

from math import inf, pi, sqrt
from typing import Any

from tensorweb.onnx.graph import Node
from tensorweb.onnx.matching import Matcher, Pattern, Rules

fusions = Rules()
Nodes = list[Node] | None


def _kept_axes(*reductions: Node) -> tuple[int, ...] | None:
    """The axes, if the reductions have the same ones and keep their rank."""
    choices = [node.attributes.get("axes") for node in reductions]
    if any(node.attributes.get("keepdims") == 0 for node in reductions):
        return None
    return (
        choices[0]
        if type(choices[0]) is tuple and choices.count(choices[0]) == len(choices)
        else None
    )


_SQUARE = [("Pow", "x", 2), ("Mul", "x", "x")]
_DEVIATION = ("Sqrt", ("Add", ("ReduceMean:spread", _SQUARE), "epsilon"))


@fusions(
    ("Div", "x", _DEVIATION),
    ("Mul", "x", [("Reciprocal", _DEVIATION), ("Div", 1, _DEVIATION)]),
)
def normalization(graph: Matcher, x: str, spread: Node, epsilon: str) -> Nodes:
    """Layer norm if the mean was taken off first, and else RMS norm."""
    axes, number = _kept_axes(spread), graph.number(epsilon)
    if not axes or number is None:
        return None
    centring = graph.first(("Sub", "x", ("ReduceMean:mean", "x")), x)
    if centring and _kept_axes(centring["mean"]) != axes:
        centring = None
    source = centring["x"] if centring else x
    options = {"axes": axes, "epsilon": number, "centred": bool(centring)}
    return graph.replaced_by("tensorweb.Normalize", source, **options)


@fusions(
    ("Mul", ("tensorweb.Normalize:layer", "x"), "weight"),
    ("Add", ("tensorweb.Normalize:layer", "x", "scale"), "weight"),
    ("Add", ("tensorweb.IntegerLinear:layer", "a", "b", "s", "t", "y", "z"), "weight"),
)
def further_weight(graph: Matcher, layer: Node, weight: str, **_: Any) -> Nodes:
    """A layer takes in the scale or bias that follows it."""
    if not (graph.is_fixed(weight) and graph.is_private(layer)):
        return None
    return graph.replaced_by(layer.op, *layer.inputs, weight, **layer.attributes)


@fusions(("Add", ("MatMul:product", "x", "weight"), "bias"))
def linear(graph: Matcher, product: Node, x: str, weight: str, bias: str) -> Nodes:
    if not (graph.is_fixed(weight, bias) and graph.is_private(product)):
        return None
    return graph.replaced_by("tensorweb.Linear", x, weight, bias)


def _halved_products(gate: Pattern) -> list[Pattern]:
    """`x * gate / 2`, multiplied in any order."""
    return [
        ("Mul", ("Mul", "x", gate), 0.5),
        ("Mul", ("Mul", "x", 0.5), gate),
        ("Mul", ("Mul", gate, 0.5), "x"),
    ]


_ERF = ("Erf", [("Div", "x", sqrt(2)), ("Mul", "x", sqrt(0.5))])
_CUBE = [("Pow", "x", 3), ("Mul", "x", ("Mul", "x", "x"))]
_TANH = ("Tanh", ("Mul", ("Add", "x", ("Mul", _CUBE, 0.044715)), sqrt(2 / pi)))


@fusions(*_halved_products(("Add", _ERF, 1)))
def gelu(graph: Matcher, x: str) -> Nodes:
    return graph.replaced_by("Gelu", x)


@fusions(*_halved_products(("Add", _TANH, 1)))
def tanh_gelu(graph: Matcher, x: str) -> Nodes:
    return graph.replaced_by("Gelu", x, approximate="tanh")


_SHIFTED = ("Sub", "x", ("ReduceMax:peak", "x"))
_TOTAL = ("ReduceSum:total", ("Exp", _SHIFTED))


@fusions(("Div", ("Exp", _SHIFTED), _TOTAL), ("Sub", _SHIFTED, ("Log", _TOTAL)))
def softmax(graph: Matcher, x: str, peak: Node, total: Node) -> Nodes:
    axes, op = _kept_axes(peak, total), "Softmax" if graph.root.op == "Div" else "LogSoftmax"
    return graph.replaced_by(op, x, axis=axes[0]) if axes and len(axes) == 1 else None


_SOFTMAX = ("Softmax:weights", "scores")


@fusions(("MatMul", [_SOFTMAX, ("Where:guard", ("IsNaN", _SOFTMAX), 0, _SOFTMAX)], "value"))
def attention(
    graph: Matcher, weights: Node, scores: str, value: str, guard: Node | None = None
) -> Nodes:
    axis = weights.attributes.get("axis", -1 if weights.opset >= 13 else 1)
    if graph.uses[weights.outputs[0]] != (2 if guard else 1) or (weights.opset < 13 and axis == 1):
        return None
    masked = [("Add", "scores", "mask"), ("Where", "hidden", -inf, "scores"), "scores"]
    for found in graph.matches(masked, scores, {}):
        unscaled, *factors = _without_factor(graph, found["scores"])
        product = graph.first(("MatMul:product", "query", "keys"), unscaled)
        if product and graph.is_private(product["product"]):
            query, *query_factors = _without_factor(graph, product["query"])
            keys, *key_factors = _without_factor(graph, product["keys"])
            masks = found.get("mask", ""), found.get("hidden", "")
            inputs = (query, keys, value, *masks, *factors, *query_factors, *key_factors)
            options = {"axis": axis, "guarded": guard is not None, "flattens": weights.opset < 13}
            return graph.replaced_by("tensorweb.Attention", *inputs, **options)
    return None


def _without_factor(graph: Matcher, name: str) -> tuple[str, str, str]:
    """A value before it was scaled by one number, then the factor and the divisor, or ""."""
    for found in graph.matches([("Mul", "x", "factor"), ("Div", "x", "divisor")], name, {}):
        number = found.get("factor") or found["divisor"]
        if graph.number(number) or _is_from_one_size(graph, number):
            return found["x"], found.get("factor", ""), found.get("divisor", "")
    return name, "", ""


def _is_from_one_size(graph: Matcher, name: str) -> bool:
    """Whether a value is arithmetic on a size of a tensor, as 1 / sqrt(head size) is."""
    steps = [(op, "x") for op in ("Sqrt", "Cast", "Reciprocal")] + [("Div", 1, "x")]
    while found := graph.first(steps, name):
        name = found["x"]
    if found := graph.first(("Gather", ("Shape", "x"), "index"), name):
        return graph.number(found["index"]) is not None
    if found := graph.first(("Slice:part", ("Shape", "x")), name):
        return found["part"].attributes.get("starts") == (-1,)
    return False


_CONVOLUTION = [("Conv:layer", "x", "weight"), ("Conv:layer", "x", "weight", "bias")]


@fusions(("BatchNormalization:norm", _CONVOLUTION, "scale", "shift", "mean", "variance"))
def folded_batch_norm(
    graph: Matcher, norm: Node, layer: Node, x: str, weight: str, bias: str = "", **_: str
) -> Nodes:
    """The new node reads only weights, so it runs once, and again when they change."""
    if norm.attributes.get("training_mode") or norm.attributes.get("spatial") == 0:
        return None
    if not (graph.is_private(layer) and graph.is_fixed(*norm.inputs[1:])):
        return None
    folded = f"{norm.outputs[0]}\0weight", f"{norm.outputs[0]}\0bias"
    fold = norm._replace(
        op="tensorweb.FoldBatchNorm",
        inputs=(weight, *norm.inputs[1:], bias),
        outputs=folded,
        attributes={key: value for key, value in norm.attributes.items() if key == "epsilon"},
    )
    return [fold, layer._replace(inputs=(x, *folded), outputs=norm.outputs[:1])]


_INTEGER_PRODUCT = [("MatMulInteger:product", *("a", "b", "c", "d")[:count]) for count in (2, 3, 4)]


@fusions(("Mul", ("Cast:cast", _INTEGER_PRODUCT), ("Mul", "a_scale", "b_scale")))
def scaled_integer_product(
    graph: Matcher, cast: Node, product: Node, a_scale: str, b_scale: str, **_: str
) -> Nodes:
    if cast.attributes["to"] != 1 or not graph.is_private(cast, product):
        return None
    a, b, *zeros = (*product.inputs, "", "")[:4]
    return graph.replaced_by("tensorweb.IntegerLinear", a, b, a_scale, b_scale, *zeros)


_DEQUANTIZED = (
    ("DequantizeLinear:left", "a", "a_scale", "a_zero"),
    ("DequantizeLinear:right", "b", "b_scale", "b_zero"),
)


@fusions(("MatMul", *_DEQUANTIZED), ("Gemm", *_DEQUANTIZED), ("Gemm", *_DEQUANTIZED, "bias"))
def dequantized_product(
    graph: Matcher, left: Node, right: Node, bias: str = "", **names: str
) -> Nodes:
    """A product of dequantised 8-bit values is an exact integer product, scaled."""
    options = {"alpha": 1, "beta": 1, "transA": 0, "transB": 0} | graph.root.attributes
    if (options["alpha"], options["beta"], options["transA"]) != (1, 1, 0):
        return None
    a_zero, b = graph.constants.get(names["a_zero"]), graph.weights.get(names["b"])
    if not (a_zero and a_zero.host.itemsize == 1 and graph.number(names["a_scale"])):
        return None
    if not (b and b.type in ("int8", "uint8") and len(b.shape) == 2):
        return None
    if {*left.attributes, *right.attributes} - {"axis"}:
        return None
    columns = (0, -2) if options["transB"] else (1, -1)
    if not graph.number(names["b_scale"]) and right.attributes.get("axis", 1) not in columns:
        return None
    matrix = f"{graph.root.outputs[0]}\0matrix"
    order = {"perm": (1, 0) if options["transB"] else (0, 1)}
    rest = [names[key] for key in ("a_scale", "b_scale", "a_zero", "b_zero")] + [bias] * bool(bias)
    return [
        Node("Transpose", (names["b"],), (matrix,), order, right.opset, right.name),
        *graph.replaced_by("tensorweb.IntegerLinear", names["a"], matrix, *rest),
    ]


_BLOCK_INPUTS = ("a", "b", "scales", "zeros", "groups", "bias")


@fusions(*[("com.microsoft.MatMulNBits", *_BLOCK_INPUTS[:count]) for count in (3, 4, 6)])
def unpacked_product(graph: Matcher, a: str, groups: str = "", bias: str = "", **_: str) -> Nodes:
    """The new node reads only weights, so they are unpacked once, and not for each product."""
    if groups:
        return None
    root, matrix = graph.root, f"{graph.root.outputs[0]}\0matrix"
    unpack = root._replace(
        op="tensorweb.BlockMatrix",
        inputs=root.inputs[1:4],
        outputs=(matrix,),
        attributes={
            key: value for key, value in root.attributes.items() if key != "accuracy_level"
        },
    )
    product = ("tensorweb.Linear", a, matrix, bias) if bias else ("MatMul", a, matrix)
    return [unpack, *graph.replaced_by(*product)]
