"""onnxruntime's Python interface: numpy in, numpy out."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any
from warnings import warn

import tensorweb as tw
from tensorweb.autograd.mode import in_grad_mode
from tensorweb.backends.dispatch import download
from tensorweb.core.devices import CPU, WEBGL, DeviceLike
from tensorweb.onnx.graph import Port
from tensorweb.onnx.loading import Source, load
from tensorweb.onnx.reader import Metadata

_CPU_PROVIDER, _GPU_PROVIDER = "CPUExecutionProvider", "CUDAExecutionProvider"


class InferenceSession:
    """Runs a model as onnxruntime's class of this name does. `model` is the module behind it.

    As in onnxruntime, `providers` is an order of preference that falls back on the processor:
    CUDA before it picks `webgl` where a real GPU backs that. `device` overrules them.
    """

    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: Any = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Any] | None = None,
        *,
        device: DeviceLike | None = None,
    ) -> None:
        if isinstance(sess_options, DeviceLike):
            sess_options, device = None, sess_options
        paired = [entry[1] for entry in providers or () if not isinstance(entry, str)]
        if sess_options is not None:
            _warn_of_unused("sess_options")
        if any((*paired, *(provider_options or ()))):
            _warn_of_unused("provider options")
        self.model = load(path_or_bytes, _preferred(providers or ()) if device is None else device)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[Any]:
        """The named outputs, or all if none is named."""
        if run_options is not None:
            _warn_of_unused("run_options")
        results = in_grad_mode(False, self.model.run, input_feed)
        for name in output_names or ():
            if name not in results:
                raise ValueError(f"The model has no output '{name}'. It has {list(results)}.")
        names = output_names or [port.name for port in self.model.outputs]
        return [_to_numpy(results[name]) for name in names]

    def get_inputs(self) -> list[Port]:
        return list(self.model.inputs)

    def get_outputs(self) -> list[Port]:
        return list(self.model.outputs)

    def get_overridable_initializers(self) -> list[Port]:
        return list(self.model.overridable)

    def get_modelmeta(self) -> Metadata:
        return self.model.metadata

    def get_providers(self) -> list[str]:
        return [_GPU_PROVIDER, _CPU_PROVIDER] if self.model.device is WEBGL else [_CPU_PROVIDER]


def _warn_of_unused(what: str) -> None:
    warn(
        f"tensorweb does not use {what}, which change no result. It optimises every graph; "
        "`device=` picks the device, and `tw.start_threads()` the number of threads.",
        stacklevel=3,
    )


def _preferred(providers: Sequence[Any]) -> DeviceLike | None:
    for entry in providers:
        name = entry if isinstance(entry, str) else entry[0]
        if name == _CPU_PROVIDER:
            break
        if name == _GPU_PROVIDER and tw.cuda.is_available():
            return WEBGL
    return None


def _to_numpy(value: Any) -> Any:
    if isinstance(value, list):
        return [_to_numpy(item) for item in value]
    if value is None:
        return None
    return download(value).copy() if value._layout.device is CPU else download(value)
