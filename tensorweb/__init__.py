"""PyTorch for Python in the browser."""

from importlib import import_module as _import_module
from math import e, inf, nan, pi
from operator import attrgetter as _attrgetter
from typing import Any as _Any

from tensorweb import autograd, ops
from tensorweb.autograd.mode import (
    enable_grad,
    inference_mode,
    is_anomaly_enabled,
    is_grad_enabled,
    no_grad,
    set_grad_enabled,
)
from tensorweb.core import dtypes as _dtypes
from tensorweb.core.devices import Device as device
from tensorweb.core.dtypes import DType as dtype
from tensorweb.core.dtypes import bfloat16, complex64, complex128, promote_types
from tensorweb.core.dtypes import complex64 as cfloat
from tensorweb.core.dtypes import complex128 as cdouble
from tensorweb.core.errors import DeviceError, FileFormatError, OutOfMemoryError
from tensorweb.core.names import missing as _missing
from tensorweb.core.shapes import Size
from tensorweb.ops.conversion import MemoryFormat as memory_format
from tensorweb.ops.conversion import (
    channels_last,
    channels_last_3d,
    contiguous_format,
    preserve_format,
)
from tensorweb.ops.queries import finfo, iinfo
from tensorweb.ops.registry import FUNCTIONS as _FUNCTIONS
from tensorweb.runtime import (
    available_devices,
    get_default_device,
    get_default_dtype,
    info,
    memory_allocated,
    set_default_device,
    set_default_dtype,
    set_default_tensor_type,
)
from tensorweb.tensor import Arrangement as layout
from tensorweb.tensor import Tensor, sparse_coo, strided
from tensorweb.version import __version__

_DTYPE_ALIASES = {
    "short": "int16",
    "int": "int32",
    "long": "int64",
    "half": "float16",
    "float": "float32",
    "double": "float64",
}

# What is imported on first use, to keep start-up short: "module", or "module:name in it".
_LAZY: dict[str, str] = {
    "accelerator": "compat.cuda",
    "amp": "compat.amp",
    "autocast": "compat.amp:autocast",
    "GradScaler": "compat.amp:GradScaler",
    "cuda": "compat.cuda",
    "install_as_torch": "compat.alias:install_as_torch",
    "jit": "compat.jit",
    "compile": "nn.compiled:compile",
    "compiler": "compiler",
    "distributions": "distributions",
    "download": "serialization.download:download",
    "frames": "media:frames",
    "from_image": "media:from_image",
    "Generator": "ops.generator:Generator",
    "default_generator": "ops.generator:default_generator",
    "UntypedStorage": "ops.memory:UntypedStorage",
    "models": "models",
    "nn": "nn",
    "optim": "optim",
    "utils": "utils",
    "load": "serialization.loading:load",
    "save": "serialization.saving:save",
    "profile": "compiler.profiler:profile",
    "onnx": "onnx",
    "random": "random",
    "safetensors": "serialization.safetensors",
    "special": "special",
    "testing": "compat.testing",
    "types": "compat.annotations",
    "is_autocast_enabled": "compat.amp:is_autocast_enabled",
    "_assert": "compat.testing:assert_true",
    "fft": "fft",
    "func": "func",
    "vmap": "func:vmap",
    "linalg": "linalg",
    "sparse": "sparse",
    "sparse_coo_tensor": "sparse:sparse_coo_tensor",
    "spmm": "sparse:mm",
    **{
        name: f"ops.complex_tensor:{name}"
        for name in ("complex", "polar", "view_as_complex", "view_as_real")
    },
    "set_printoptions": "ops.printing:set_printoptions",
    "start_threads": "backends.wasm.threads:start_threads",
    "to_canvas": "media:to_canvas",
}
_LAZY |= {
    name: f"nn.functional:{name}"
    for name in """adaptive_avg_pool1d avg_pool1d bilinear celu channel_shuffle conv1d conv2d conv3d
        conv_transpose1d conv_transpose2d conv_transpose3d cosine_similarity dropout group_norm
        hardshrink layer_norm max_pool1d max_pool2d max_pool3d pairwise_distance pixel_shuffle
        pixel_unshuffle prelu relu_ rms_norm rrelu selu threshold""".split()  # noqa: SIM905
}
_LAZY |= {
    name: f"compat.settings:{name}"
    for name in """get_num_threads mps set_float32_matmul_precision set_num_threads
        use_deterministic_algorithms xpu""".split()  # noqa: SIM905
}
_LAZY |= {
    f"{name}_": f"tensor:Tensor.{name}_"
    for name in """abs acos asin atan ceil clamp clamp_max clamp_min clip cos cosh detach erf exp
        expm1 floor log log1p log2 log10 nan_to_num neg reciprocal round rsqrt sigmoid sin sinh sqrt
        square tan tanh trunc""".split()  # noqa: SIM905
}

globals().update(_dtypes.BY_NAME)
globals().update({alias: _dtypes.BY_NAME[name] for alias, name in _DTYPE_ALIASES.items()})
globals().update(_FUNCTIONS)
globals().update(ops.classes.TYPED_CLASSES)
newaxis = None
tensor: _Any  # the function, which type checkers would otherwise take for the submodule


def __getattr__(name: str) -> _Any:
    value: _Any
    if name in _FUNCTIONS.homes:
        value = _FUNCTIONS[name]
    elif name in _LAZY:
        path, _, member = _LAZY[name].partition(":")
        module = _import_module(f"tensorweb.{path}")
        value = _attrgetter(member)(module) if member else module
    else:
        raise _missing("module 'tensorweb'", name)
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_FUNCTIONS.homes, *_LAZY})


__all__ = [name for name in (*globals(), *_FUNCTIONS.homes) if not name.startswith("_")]
