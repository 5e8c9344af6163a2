"""Writes docs/api.md from the code, and from the installed PyTorch's lists of names.

python -m tools.write_api_reference
"""

import inspect
import re
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from typing import Any

import tensorweb as tw
from tensorweb.sparse.coo import SparseTensor

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "api.md"

# The names that PyTorch lacks or that mean more here, under the page that explains them.
OWN_NAMES = {
    "[Devices and settings](devices.md)": """install_as_torch available_devices info
        set_default_device start_threads memory_allocated""",
    "[Compiling and files](training.md)": """compile profile save load safetensors.load_file
        safetensors.save_file download""",
    "[Images and video](images-and-video.md)": "from_image frames to_canvas Tensor.numpy_async",
    "[ONNX](onnx.md)": """onnx.load onnx.load_url onnx.InferenceSession
        onnx.InferenceSession.run""",
    "[Models](networks.md)": """models.resnet18 models.resnet34 models.resnet50 models.mobilenet_v2
        models.GPT models.GPT.generate nn.MultiHeadSelfAttention nn.FullyConnected nn.Block
        nn.PositionalEmbedding""",
    "Errors": "DeviceError OutOfMemoryError FileFormatError onnx.UnsupportedModelError",
}
NAMESPACES = """torch torch.Tensor torch.nn torch.nn.Module torch.nn.functional torch.nn.init
    torch.nn.utils torch.autograd torch.func torch.optim torch.optim.lr_scheduler torch.utils.data
    torch.distributions torch.linalg torch.fft torch.special torch.sparse"""

# The functions that report a trip through the host, with the prefix that they give its name.
HOST_CALLS = {"through_host": "", "host_trip": "", "_unique": "", "on_host": "linalg."}

TEMPLATE = """# API reference

`python -m tools.write_api_reference` writes this page. Whatever PyTorch has keeps its name and
arguments, so PyTorch's manual applies, with [these differences](differences.md).

## tensorweb's own names

{own}

## Coverage of PyTorch

The counts are of the public, documented functions and classes of PyTorch {version}. A missing name
raises an error that says so.

| Namespace | Offered | Missing |
|---|---|---|
{coverage}

## Operations that go through the host

These download their operands, compute in numpy and upload the result. They make `tw.compile` run
the call eagerly, and on `webgl` they wait for the GPU. `tw.profile()` shows them by these names.

| Code | Operations |
|---|---|
{host}

`sort` does so only for 64-bit integers on `webgl`. Operations built on those above make the same
trips: `x[mask]`, `masked_select` and `where(mask)` use `nonzero`, and sparse `coalesce` uses
`unique`. `bincount`, and `one_hot` without `num_classes`, read their greatest value back.
"""


def _entry(name: str) -> str:
    value = attrgetter(name)(tw)
    summary = " ".join((inspect.getdoc(value) or "").split("\n\n")[0].split())
    if not summary:
        raise ValueError(f"tw.{name} needs a docstring")
    if isinstance(value, type) and issubclass(value, Exception):
        return f"| `tw.{name}` | {summary} |"
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(value).parameters.values()
        if parameter.name != "self"
    ]
    keyword = "await " if inspect.iscoroutinefunction(value) else ""
    return f"| `{keyword}tw.{name}{inspect.Signature(parameters)}` | {summary} |"


def counterpart(namespace: str, library: Any = tw) -> Any:
    """What a name such as `torch.nn` stands for in a library."""
    path = namespace.partition(".")[2]
    return attrgetter(path)(library) if path else library


def is_offered(namespace: str, name: str) -> bool:
    is_for_sparse = namespace == "torch.Tensor" and hasattr(SparseTensor, name)
    return is_for_sparse or hasattr(counterpart(namespace), name)


def _is_public(owner: Any, name: str) -> bool:
    value = getattr(owner, name, None)
    if name.startswith("_") or inspect.ismodule(value):
        return False
    if isinstance(owner, type):
        return bool(getattr(value, "__doc__", None)) and not isinstance(value, (bool, int))
    home = getattr(value, "__module__", None) or "torch"
    return callable(value) and bool(value.__doc__) and home.startswith("torch")


def _coverage(namespace: str, torch: Any) -> str:
    theirs = counterpart(namespace, torch)
    names = [name for name in dir(theirs) if _is_public(theirs, name)]
    missing = [name for name in names if not is_offered(namespace, name)]
    listed = f"`{' '.join(missing)}`" if missing else ""
    return f"| `{namespace}` | {len(names) - len(missing)} of {len(names)} | {listed} |"


def host_operations() -> dict[str, list[str]]:
    """The name of each trip through the host, by the sub-package or module that makes it."""
    found: dict[str, set[str]] = {}
    for file in sorted((ROOT / "tensorweb").rglob("*.py")):
        home = file.relative_to(ROOT / "tensorweb").parts[0].removesuffix(".py")
        for call, name in re.findall(r'(\w+)\(\s*"([^"]+)"', file.read_text("utf-8")):
            if call in HOST_CALLS:
                found.setdefault(home, set()).add(HOST_CALLS[call] + name)
    return {home: sorted(names) for home, names in found.items()}


def reference() -> str:
    torch = import_module("torch")
    own = [
        "\n".join([f"| {topic} | |", "|---|---|", *map(_entry, names.split())])
        for topic, names in OWN_NAMES.items()
    ]
    host = [
        f"| `tensorweb.{home}` | {', '.join(f'`{name}`' for name in names)} |"
        for home, names in host_operations().items()
    ]
    return TEMPLATE.format(
        own="\n\n".join(own),
        version=torch.__version__.partition("+")[0],
        coverage="\n".join(_coverage(namespace, torch) for namespace in NAMESPACES.split()),
        host="\n".join(host),
    )


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8")
