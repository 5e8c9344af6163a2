"""Cases for the table, drawn from the operator samples in the installed PyTorch."""

import random
import re
import zlib
from fnmatch import fnmatchcase
from operator import attrgetter

import torch

import tensorweb as tw
from tests.opinfo.calls import Call, Member, Slot, Values
from tests.table import Case, outcome

# Each in turn, so that half of a short draw is float32.
DTYPES = [torch.float32, torch.int64, torch.float32, torch.float16, torch.float32, torch.bool]
DTYPES += [torch.float32, torch.float64, torch.int32, torch.uint8, torch.int8]

RANDOM = re.compile(
    "rand|empty|dropout|rrelu|normal|uniform|bernoulli|multinomial|cauchy|geometric|^exponential"
    "|poisson$|resize|lowrank|fractional"
)
SIGN_IS_FREE = {"linalg.eigh", "linalg.eig", "qr", "linalg.qr"}
# Their samples give the first two arguments the other way round.
SWAPPED = {"nn.functional.embedding", "nn.functional.embedding_bag", "einsum", "special.polygamma"}
TIES_ARE_FREE = {"sort", "msort", "topk", "kthvalue", "median", "nanmedian", "mode"}


class UnportableError(Exception):
    """The sample holds what tensorweb has no form of, such as a complex number."""


def has(library, path):
    try:
        attrgetter(path)(library)
    except AttributeError:
        return False
    return True


def forms_of(op):
    """The names and forms under which PyTorch has an operation."""
    forms = []
    for name in (op.name, *(alias.name for alias in op.aliases)):
        if has(torch, name) and callable(attrgetter(name)(torch)):
            forms.append((name, "function"))
        if hasattr(torch.Tensor, name):
            forms.append((name, "method" if callable(getattr(torch.Tensor, name)) else "property"))
        if hasattr(torch.Tensor, f"{name}_"):
            forms.append((name, "in place"))
    return forms


def is_offered(name, form):
    if form == "function":
        return has(tw, name)
    return hasattr(tw.Tensor, f"{name}_" if form == "in place" else name)


def offered_operations(patterns):
    """The entries of PyTorch's database that tensorweb has, and whose names match a pattern."""
    from torch.testing._internal.common_methods_invocations import op_db

    return [
        op
        for op in op_db
        if any(fnmatchcase(op.name, p) or op.name.endswith(f".{p}") for p in patterns)
        if any(is_offered(*form) for form in forms_of(op) if form[0] == op.name)
        if op.full_name != "linalg.pinv.singular"  # whose samples are for a function of its own
    ]


def portable(value, inputs):
    """An argument with placeholders for what belongs to PyTorch. Tensors go into `inputs`."""
    if isinstance(value, torch.Tensor):
        if value.layout is not torch.strided or not has(tw, dtype_name(value.dtype)):
            raise UnportableError
        inputs.append(Values(value.detach().numpy().copy()))
        return Slot(len(inputs) - 1, value.requires_grad)
    if isinstance(value, (torch.dtype, torch.memory_format, torch.layout)):
        if isinstance(value, torch.dtype) and not has(tw, dtype_name(value)):
            raise UnportableError
        return Member(dtype_name(value))
    if isinstance(value, (list, tuple)):
        items = [portable(item, inputs) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, torch.device):
        return value.type
    if isinstance(value, complex) or callable(value):
        raise UnportableError
    return value


def dtype_name(dtype):
    name = str(dtype).removeprefix("torch.")
    return "none" if name.startswith(("complex", "bfloat")) else name


def judged_by(op, dtype, sample):
    dropout = sample.kwargs.get("dropout_p")
    if op.name.endswith("multi_head_attention_forward"):
        dropout = sample.args[9]
    if dropout or RANDOM.search(op.name.replace("normalize", "")):
        return "shapes"
    if op.name in ("svd", "linalg.svd"):
        return "singular"
    if op.name in SIGN_IS_FREE:
        return "magnitudes"
    if dtype is torch.uint8 and re.search("interpolate_bi|upsample_bi", op.formatted_name):
        return "levels"
    has_ties = dtype not in (torch.float32, torch.float64)
    return "values" if op.name in TIES_ARE_FREE and has_ties else "whole"


def case_for(op, dtype, number, sample):
    """A sample as a case that PyTorch can run, with PyTorch's outcome; or None."""
    inputs = []
    options = {name: value for name, value in sample.kwargs.items() if name != "device"}
    try:
        args = portable((sample.input, *sample.args), inputs)
        options = {name: portable(value, inputs) for name, value in options.items()}
    except UnportableError:
        return None
    if op.name in SWAPPED:
        args = (args[1], args[0], *args[2:])
    title = f"{op.full_name} {dtype_name(dtype)} #{number}"
    forms = forms_of(op)
    turn = zlib.crc32(title.encode())
    for name, form in (forms[turn % len(forms)], *forms):
        call = Call(name, form, args, options, turn % 5 == 0, judged_by(op, dtype, sample))
        for order in (1, 0):
            case = Case(title, call, *inputs, order=order)
            expected = outcome(case, torch, "cpu")
            if "raised" not in expected:
                return case, expected
    return None


def samples_of(op, dtype):
    torch.manual_seed(0)
    differentiable = op.supports_autograd and dtype.is_floating_point
    return list(enumerate(op.sample_inputs("cpu", dtype, requires_grad=differentiable)))


def drawn_cases(op, count):
    """Up to `count` cases of one operation, or all of them for a count of None."""
    supported = op.supported_dtypes("cpu")
    if op.name.endswith("polygamma"):
        # The integer samples lie on poles, where PyTorch gives large numbers in place of infinity.
        supported = {dtype for dtype in supported if dtype.is_floating_point}
    turns = [dtype for dtype in DTYPES if dtype in supported]
    waiting, cases, chooser = {}, [], random.Random(op.full_name)
    while turns and len(cases) != count:
        dtype = turns.pop(0)
        if dtype not in waiting:
            waiting[dtype] = samples_of(op, dtype)
            chooser.shuffle(waiting[dtype])
        if waiting[dtype]:
            cases += filter(None, [case_for(op, dtype, *waiting[dtype].pop())])
            turns.append(dtype)
    return cases
