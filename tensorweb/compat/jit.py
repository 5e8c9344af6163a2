"""`torch.jit`. There is no TorchScript, so scripted and traced code stays the Python that it is."""

from __future__ import annotations

from typing import Any, Final, NoReturn

__all__ = ["Final"]


def script(obj: Any) -> Any:
    return obj


export = unused = script


def ignore(drop: Any = False) -> Any:
    return drop if callable(drop) else script


def trace(
    func: Any, example_inputs: Any = None, *, strict: bool = True, check_trace: bool = True
) -> Any:
    """The function or module itself, which needs no example."""
    return func


def annotate(the_type: Any, the_value: Any) -> Any:
    return the_value


def is_scripting() -> bool:
    return False


is_tracing = is_scripting


def save(*args: Any, **options: Any) -> NoReturn:
    raise NotImplementedError(
        "tensorweb has no TorchScript files. Save and load a state_dict() with tw.save and "
        "tw.load, or export the model to ONNX on a desktop and open that with tw.onnx.load."
    )


load = save
