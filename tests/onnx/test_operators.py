"""What the node cases leave out, against ONNX Runtime: old opsets, odd attributes, control flow."""

import itertools
import re

import numpy as np
import onnx

import tensorweb as tw
from tests.onnx.helpers import assert_close, model_of, normal, reference, with_every_node_compiled

IMAGE, BLOCK, ROWS = normal(2, 4, 7, 6), normal(2, 3, 4), normal(5, 6)


def integers(*values):
    return np.array(values, np.int64)


def floats(*values):
    return np.array(values, np.float32)


def codes(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max, shape, dtype, True)


def case(opset, body, x, functions="", **weights):
    """Nodes that read `x` and the weights. The results are the last node's."""
    results = re.findall(r"(?:^|\n)\s*([\w, \"]+) = ", body)[-1]
    outputs = ", ".join(f"float[] {name}" for name in results.split(", ") if name != '""')
    model = onnx.load_from_string(
        model_of(f"g (float[] x) => ({outputs}) {{ {body} }} {functions}", opset, **weights)
    )
    model.graph.input[0].type.tensor_type.elem_type = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
    for output in model.graph.output:
        output.ClearField("type")
    return f"opset {opset}: {' '.join(body.split())}", model.SerializeToString(), {"x": x}


def old_opsets():
    for op in ("Softmax", "LogSoftmax", "Hardmax"):
        yield case(11, f"y = {op}(x)", BLOCK)
        yield case(7, f"y = {op} <axis = 2> (x)", IMAGE)
    yield case(11, "u = Unsqueeze <axes = [0, -1]> (x) \n y = Squeeze <axes = [4]> (u)", BLOCK)
    yield case(11, "a, b = Split <axis = -1, split = [1, 3]> (x)", BLOCK)
    yield case(13, "a, b = Split <axis = 2> (x)", BLOCK)
    yield case(18, "a, b, c = Split <axis = 2, num_outputs = 3> (x)", IMAGE)
    for op in ("Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "LogSumExp", "SumSquare"):
        yield case(11, f"y = Reduce{op} <axes = [0, -1], keepdims = 0> (x)", BLOCK)
    yield case(9, "y = Slice <starts = [1, -3], ends = [1000, -1], axes = [2, 3]> (x)", IMAGE)
    yield case(9, "a, b = TopK <k = 2, axis = 1> (x)", BLOCK)
    yield case(10, "y = Clip <min = -0.5> (x)", BLOCK)
    yield case(10, "y = Clip <min = -0.5, max = 0.25> (x)", BLOCK)
    for mode in ("constant", "reflect", "edge"):
        pads = "pads = [0, 0, 1, 2, 0, 0, 3, 0]"
        yield case(10, f'y = Pad <mode = "{mode}", value = 2.5, {pads}> (x)', IMAGE)
    for mode, scales in itertools.product(("nearest", "linear"), ((2, 3), (1.5, 1.7))):
        listed = floats(1, 1, *scales)
        yield case(7, f'y = Upsample <mode = "{mode}", scales = {listed.tolist()}> (x)', IMAGE)
        yield case(9, f'y = Upsample <mode = "{mode}"> (x, s)', IMAGE, s=listed)
        yield case(
            10, f'y = Resize <mode = "{mode}"> (x, s)', IMAGE, s=floats(1, 1, 0.6, scales[1])
        )
    yield case(7, "y = Dropout <ratio = 0.3> (x)", BLOCK)
    each = {name: abs(normal(3, 4, seed=seed)) for seed, name in enumerate("sbmv")}
    yield case(7, "y = BatchNormalization <spatial = 0> (x, s, b, m, v)", BLOCK, **each)
    yield case(9, "y = Scatter <axis = 1> (x, i, u)", ROWS, i=integers([1, -1]), u=floats([7, 8]))
    yield case(
        10,
        "y = RoiAlign <output_height = 2, output_width = 3, spatial_scale = 0.5> (x, r, i)",
        IMAGE,
        r=floats([0, 0, 11, 13], [2, 3, 4, 4], [-4, 5, 9, 20]),
        i=integers(1, 0, 1),
    )
    body = (
        "body = b (float[4] s, float[4] e) => (float[4] t, float[4] o) { t = Add(s, e) o = Neg(t) }"
    )
    yield case(
        8,
        f'a, b = Scan <num_scan_inputs = 1, directions = [1], {body}> ("", s, x)',
        BLOCK,
        s=normal(2, 4),
    )


def windows():
    w, b = normal(6, 2, 3, 2), normal(6)
    for padding in ('auto_pad = "SAME_UPPER"', 'auto_pad = "SAME_LOWER"', "pads = [2, 0, 1, 1]"):
        yield case(
            11, f"y = Conv <{padding}, group = 2, strides = [2, 3]> (x, w, b)", IMAGE, w=w, b=b
        )
        moving = f"{padding}, strides = [2, 3], group = 2"
        yield case(11, f"y = ConvTranspose <{moving}> (x, w, b)", IMAGE, w=normal(4, 3, 3, 4), b=b)
        for op in (
            "MaxPool <",
            "AveragePool <",
            "AveragePool <count_include_pad = 1, ",
            "LpPool <",
        ):
            yield case(
                11, f"y = {op}{padding}, kernel_shape = [3, 2], strides = [2, 1]> (x)", IMAGE
            )
    for op in ("MaxPool <", "AveragePool <", "AveragePool <count_include_pad = 1, "):
        rounding = "ceil_mode = 1, pads = [1, 1, 1, 1], kernel_shape = [3, 3], strides = [2, 2]"
        yield case(12, f"y = {op}{rounding}> (x)", IMAGE)
    yield case(12, "y, i = MaxPool <kernel_shape = [2, 2], storage_order = 1> (x)", IMAGE)
    yield case(11, "y = Conv <pads = [4, 0], dilations = [2]> (x, w)", BLOCK, w=normal(2, 3, 3))
    yield case(11, "y = LRN <size = 3> (x)", IMAGE)


def resizes():
    sources = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
    for mode, source in itertools.product(("nearest", "linear", "cubic"), sources):
        how = f'<mode = "{mode}", coordinate_transformation_mode = "{source}">'
        yield case(13, f'y = Resize {how} (x, "", "", s)', IMAGE, s=integers(2, 4, 11, 4))
        yield case(11, f"y = Resize {how} (x, r, s)", IMAGE, r=floats(), s=floats(1, 1, 2, 2.5))
    for rounding in ("floor", "ceil", "round_prefer_ceil"):
        yield case(
            13, f'y = Resize <nearest_mode = "{rounding}"> (x, "", s)', ROWS, s=floats(0.5, 3)
        )
    how = '<coordinate_transformation_mode = "tf_half_pixel_for_nn", nearest_mode = "floor">'
    yield case(11, f"y = Resize {how} (x, r, s)", ROWS, r=floats(), s=floats(1.4, 2))


def recurrences():
    x, lengths = normal(5, 3, 4), np.array([5, 2, 4], np.int32)
    for op, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4)):
        weights = {"w": normal(2, 6 * gates, 4), "r": normal(2, 6 * gates, 6) / 3}
        weights |= {"b": normal(2, 12 * gates), "n": lengths, "h": normal(2, 3, 6)}
        names = ", ".join(['"HardSigmoid"', '"Softsign"', '"Tanh"'][: max(gates - 1, 1)] * 2)
        count = "[0.3, 0.1]", "[0.4, 0.6]"
        custom = (
            f"activations = [{names}], activation_alpha = {count[0]}, activation_beta = {count[1]}"
        )
        own = {
            "GRU": ["linear_before_reset = 1", "linear_before_reset = 1, clip = 0.7"],
            "LSTM": ["input_forget = 1"],
        }.get(op, [])
        for option in ("clip = 0.7", custom, *own):
            how = f'<hidden_size = 6, direction = "bidirectional", {option}>'
            yield case(14, f"y, z = {op} {how} (x, w, r, b, n, h)", x, **weights)


def quantised():
    zero, signed_zero, scale = np.uint8(131), np.int8(-7), np.float32(0.02)
    x, w = codes(np.uint8, 2, 4, 7, 6), codes(np.uint8, 6, 2, 3, 3)
    sliding = "<group = 2, pads = [1, 2, 0, 1], strides = [2, 1]>"
    yield case(10, f"y = ConvInteger {sliding} (x, w, z, z)", x, w=w, z=zero)
    yield case(
        10, "y = ConvInteger <group = 4> (x, w, z)", x, w=codes(np.uint8, 4, 1, 3, 3), z=zero
    )
    parts = {"s": scale, "z": zero, "w": w, "t": abs(normal(6)) / 99, "u": np.float32(0.7)}
    body = f"y = QLinearConv {sliding} (x, s, z, w, t, z, u, z, b)"
    yield case(10, body, x, b=np.arange(6, dtype=np.int32) * 99, **parts)
    b, b_zero = codes(np.uint8, 6, 40), codes(np.uint8, 40)
    yield case(10, "y = MatMulInteger(x, b, z, w)", x, b=b, z=zero, w=b_zero)
    dynamic = """q, s, z = DynamicQuantizeLinear(x) \n p = MatMulInteger(q, b, z, w)
        f = Cast <to = 1> (p) \n t = Mul(s, u) \n m = Mul(f, t) \n y = Add(m, c)"""
    for values in (IMAGE, abs(IMAGE), IMAGE * 0):
        yield case(11, dynamic, values, b=b, w=b_zero, u=abs(normal(40)), c=normal(40))
    pairs = """q = QuantizeLinear(x, s, z) \n a = DequantizeLinear(q, s, z)
        b = DequantizeLinear <axis = {}> (w, t, v) \n y = {}"""
    parts = {"s": scale, "z": signed_zero, "t": abs(normal(40)), "v": codes(np.int8, 40)}
    yield case(13, pairs.format(1, "MatMul(a, b)"), IMAGE, w=codes(np.int8, 6, 40), **parts)
    gemm = pairs.format(0, "Gemm <transB = 1> (a, b, c)")
    yield case(13, gemm, ROWS, w=codes(np.int8, 40, 6), c=normal(40), **parts)


def integers_and_slices():
    big = integers(2**53 + 1, -7, 7, -(2**40) - 1)
    for op in ("Div", "Mod", "Mod <fmod = 1>", "Mul", "Max"):
        yield case(13, f"y = {op} (x, k)", big[1:], k=integers(-2))
    yield case(13, "y = Add(x, k)", big, k=np.int64(2**33 + 1))
    last = np.iinfo(np.int64)
    for start, end, step in [
        (-1, last.min, -1),
        (0, last.max, 3),
        (-99, 99, 2),
        (99, -99, -4),
        (3, 3, 1),
    ]:
        limits = {"a": integers(start), "b": integers(end), "c": integers(-1), "d": integers(step)}
        yield case(13, "y = Slice(x, a, b, c, d)", ROWS, **limits)
    yield case(13, "y = Gather <axis = 1> (x, i)", IMAGE, i=integers([0, -1], [2, 2]))
    yield case(13, "a, b = TopK <largest = 0> (x, k)", np.round(ROWS), k=integers(4))
    empty = normal(0, 4)
    yield case(13, "a = Concat <axis = 0> (x, w) \n y = Relu(a)", empty, w=normal(2, 4))
    yield case(13, "y = Pad(x, p)", empty, p=integers(1, 0, 0, 1))
    corners = abs(normal(1, 300, 4)) + floats(0, 0, 1, 1)
    limits = {"most": integers(40), "overlap": floats(0.4), "least": floats(-1)}
    body = "y = NonMaxSuppression(x, s, most, overlap, least)"
    yield case(11, body, corners, s=normal(1, 2, 300), **limits)


def control_flow():
    halve = """body = b (int64 i, bool c, float[] v) => (bool d, float[] w, float[] seen) {
        w = Div(v, two) top = ReduceMax <keepdims = 0> (w) d = Greater(top, small)
        row = Gather(x, i) seen = If <
            then_branch = t () => (float[] r) { r = Neg(row) },
            else_branch = e () => (float[] r) { r = Add(row, top) }> (d) }""".replace("\n", " ")
    numbers = {"two": np.float32(2), "small": np.float32(0.3), "n": np.int64(5), "go": np.True_}
    yield case(13, f"a, b = Loop <{halve}> (n, go, x)", ROWS, **numbers)
    grow = """body = b (int64 i, bool c, seq(float[]) s) => (bool d, seq(float[]) t) {
        d = Identity(c) e = SequenceAt(parts, i) t = SequenceInsert(s, e, zero) }""".replace(
        "\n", " "
    )
    body = f"""parts = SplitToSequence <axis = 1> (x) \n n = SequenceLength(parts)
        none = SequenceEmpty() \n all = Loop <{grow}> (n, "", none) \n rest = SequenceErase(all)
        y = ConcatFromSequence <axis = 0, new_axis = 1> (rest)"""
    yield case(13, body, BLOCK, zero=np.int64(0))
    header = '<domain: "own", opset_import: ["" : 17, "own" : 1]>'
    functions = f"""{header} Leak <slope: float = 0.5> (a, top) => (b) {{
        c = LeakyRelu <alpha: float = @slope> (a) b = Clip(c, "", top) }}
        {header} Twice <k> (a) => (b) {{ c = own.Leak <slope: float = @k> (a) b = own.Leak(c) }}"""
    body = "a = own.Twice <k = 0.1> (x) \n y = own.Leak(a, t)"
    yield case(17, body, BLOCK, functions, t=np.float32(0.2))


def microsoft(call, x, results="y", **weights):
    return case(17, f"{results} = com.microsoft.{call}", x, **weights)


def int32(*values):
    return np.array(values, np.int32)


def fused_layers():
    parts = {"w": normal(4, 4, 3, 3), "b": normal(4)}
    for how in ('"Relu"', '"Clip", activation_params = [-1.0, 2.0]'):
        call = f"FusedConv <pads = [1, 1, 1, 1], activation = {how}> (x, w, b, x)"
        yield microsoft(call, IMAGE, **parts)
    how = 'transB = 1, activation = "LeakyRelu", activation_alpha = 0.3'
    yield microsoft(f"FusedGemm <{how}> (x, x, c)", ROWS, c=normal(5))
    yield microsoft("FusedMatMul <transA = 1, alpha = 0.5> (x, x)", BLOCK)
    yield microsoft("FusedMatMul <transBatchA = 1, transBatchB = 1, transB = 1> (x, x)", IMAGE)
    for call in ("Gelu(x)", "BiasGelu(x, b)", "FastGelu(x, b)", "QuickGelu(x)"):
        yield microsoft(call, BLOCK, b=normal(4))
    parts = {"s": normal(2, 3, 4, seed=1), "g": normal(4), "b": normal(4, seed=1)}
    yield microsoft("SkipLayerNormalization(x, s, g, b, g)", BLOCK, 'y, "", "", z', **parts)
    yield microsoft("SkipSimplifiedLayerNormalization(x, s, g)", BLOCK, 'y, "", "", z', **parts)
    yield case(17, "y = SimplifiedLayerNormalization(x, g)", BLOCK, **parts)
    ids, tables = int32([3, 1, 0], [2, 2, 1]), {"w": normal(5, 4), "p": normal(9, 4)}
    tables |= {"m": int32([1, 1, 0], [1, 1, 1]), "g": normal(4)}
    yield microsoft("EmbedLayerNormalization(x, x, w, p, p, g, g, m)", ids, "y, n", **tables)


def fused_attention():
    x = normal(2, 3, 32)
    parts = {"w": normal(32, 96) / 6, "b": normal(96), "p": normal(2, 2, 2, 4, 16)}
    for mask in (int32(7, 5), int32(7, 6, 1, 0), int32([1] * 7, [1, 0, 1, 1, 1, 1, 1])):
        call = "Attention <num_heads = 2, unidirectional = 1> (x, w, b, m, p)"
        yield microsoft(call, x, "y, z", m=mask, **parts)
    parts = {"k": normal(2, 5, 32), "b": normal(96), "m": int32(5, 2), "a": normal(1, 2, 3, 5)}
    yield microsoft("MultiHeadAttention <num_heads = 2> (x, k, k, b, m, a)", x, **parts)
    yield microsoft("MultiHeadAttention <num_heads = 2> (x, k, k)", x, k=normal(2, 2, 5, 16))
    call = 'MultiHeadAttention <num_heads = 2, scale = 0.4> (x, x, x, "", "", "", p, p)'
    yield microsoft(call, x, "y, k, v", p=normal(2, 2, 4, 16))
    turns = {"c": np.cos(normal(9, 8)), "s": np.sin(normal(9, 8))}
    for places in (integers(4), integers([0, 1, 2], [5, 8, 3])):
        yield microsoft("RotaryEmbedding(x, i, c, s)", x, i=places, **turns)

    heads = "num_heads = 2, kv_num_heads = 1"
    for batch, length, past, how in [
        (2, 3, 0, "do_rotary = 1"),
        (2, 1, 5, "do_rotary = 1, rotary_interleaved = 1"),
        (1, 3, 4, "local_window_size = 2, softcap = 2.0"),
    ]:
        parts = {"k": normal(batch, length, 16), "p": normal(batch, 1, past, 16), **turns}
        parts |= {"n": int32(*[past + length - 1] * batch), "t": np.int32(past + length)}
        for inputs, width in (("x, k, k", 32), ('x, "", ""', 64)):
            call = f"GroupQueryAttention <{heads}, {how}> ({inputs}, p, p, n, t, c, s)"
            yield microsoft(call, normal(batch, length, width), "y, u, v", **parts)
    # Rows of different lengths, whose caches end in unspecified values.
    parts = {"p": normal(2, 1, 5, 16), "n": int32(5, 2), "t": np.int32(6), **turns}
    call = f'GroupQueryAttention <{heads}, do_rotary = 1> (x, "", "", p, p, n, t, c, s)'
    yield case(17, f"a, u, v = com.microsoft.{call} \n y = Neg(a)", normal(2, 1, 64), **parts)


def fused_and_quantised():
    zero, scale = np.uint8(131), np.float32(0.02)
    parts = {"w": codes(np.uint8, 6, 40), "s": abs(normal(40)), "z": zero, "b": normal(40)}
    yield microsoft("DynamicQuantizeMatMul(x, w, s, z, b)", ROWS, **parts)
    x = codes(np.uint8, 5, 6)
    yield microsoft("MatMulIntegerToFloat(x, w, t, s, z, z, b)", x, t=scale, **parts)
    parts = {"s": scale, "z": zero, "t": np.float32(1 / 256), "o": np.uint8(0)}
    yield microsoft("QLinearSoftmax <opset = 13> (x, s, z, t, o)", x, **parts)
    yield microsoft("QLinearWhere(c, x, s, z, x, t, o, s, z)", x, c=ROWS > 0, **parts)
    parts = {"w": codes(np.uint8, 8, 24), "b": normal(24), "s": scale / 4, "z": zero}
    call = 'QAttention <num_heads = 2> (x, w, b, s, s, "", z, z)'
    yield microsoft(call, codes(np.uint8, 2, 3, 8), **parts)
    parts = {"w": codes(np.uint8, 5, 4), "g": codes(np.uint8, 4), "s": scale, "z": zero}
    call = 'QEmbedLayerNormalization(x, "", w, w, "", g, g, x, s, s, "", s, s, z, z, "", z, z)'
    yield microsoft(call, int32([1, 1, 0]), "y, n", **parts)
    parts = {"w": codes(np.uint8, 2, 4, 24), "r": codes(np.uint8, 2, 6, 24), "b": normal(2, 48)}
    parts |= {"s": abs(normal(2, 24)) / 200, "z": np.full((2, 24), zero)}
    how = 'hidden_size = 6, direction = "bidirectional"'
    call = f'DynamicQuantizeLSTM <{how}> (x, w, r, b, "", "", "", "", s, z, s, z)'
    yield microsoft(call, normal(3, 1, 4), "y, h, c", **parts)

    for bits, zeros in [(4, None), (4, codes(np.uint8, 5, 2)), (4, ROWS[:, :3]), (8, x[:, :3])]:
        parts = {"w": codes(np.uint8, 5, 3, 2 * bits), "s": normal(15), "b": normal(5)}
        parts |= {} if zeros is None else {"z": zeros}
        rest = "" if zeros is None else ', z, "", b'
        call = f"MatMulNBits <K = 40, N = 5, block_size = 16, bits = {bits}> (x, w, s{rest})"
        yield microsoft(call, normal(2, 3, 40), **parts)
    parts = {"w": codes(np.uint8, 5, 16), "s": normal(5, 2), "z": codes(np.uint8, 5, 1)}
    for rest in ("", ", z"):
        call = f"GatherBlockQuantized <block_size = 16> (w, x, s{rest})"
        yield microsoft(call, integers([4, 0, -2]), **parts)


FAMILIES = (old_opsets, windows, resizes, recurrences, quantised, integers_and_slices, control_flow)
FAMILIES += (fused_layers, fused_attention, fused_and_quantised)


def run_twice(cases, device):
    outcomes = []
    for _, model, feeds in cases:
        try:
            session = tw.onnx.InferenceSession(model, device=device)
            outcomes.append([session.run(None, feeds) for _ in range(2)])
        except Exception as error:
            outcomes.append(repr(error))
    return outcomes


def pytest_generate_tests(metafunc):
    metafunc.parametrize("family", FAMILIES)


def test_operators_match_onnx_runtime(target, full, family):
    cases, faults = list(family()), []
    if target.device == "webgl" and not full:
        cases = cases[::3]
    compiling = [with_every_node_compiled] * (full or target.page is None)
    outcomes = target(*compiling, run_twice, cases)
    for (title, model, feeds), runs in zip(cases, outcomes, strict=True):
        try:
            assert not isinstance(runs, str), runs
            for got in runs:
                assert_close(got, reference(model, feeds))
        except Exception as error:
            faults.append(f"{title}\n  {' '.join(str(error).split())[:400]}")
    assert not faults, "\n".join(faults)
