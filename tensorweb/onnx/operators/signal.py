"""Fourier transforms, windows and mel filters. A complex number is a last axis of two reals."""

from __future__ import annotations

from typing import Any

import numpy as np

import tensorweb as tw
from tensorweb.core.devices import Device
from tensorweb.core.dtypes import DType
from tensorweb.core.shapes import wrap_axis
from tensorweb.onnx.operators.elementwise import widened
from tensorweb.onnx.operators.registry import operator, single
from tensorweb.ops.launch import from_host
from tensorweb.tensor import Tensor


@operator("DFT", "dynamic", reads="dft_length axis")
def fourier(
    x: Tensor,
    dft_length: Any = None,
    axis: Any = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
    opset: int,
) -> Tensor:
    axis = wrap_axis((1 if opset < 20 else -2) if axis is None else single(axis), x.ndim)
    signal = widened(x)
    signal = signal.squeeze(-1) if x.shape[-1] == 1 else tw.view_as_complex(signal.contiguous())
    transform = getattr(tw.fft, "i" * inverse + "r" * onesided + "fft")
    result = transform(signal, single(dft_length), axis)
    return (result.unsqueeze(-1) if inverse and onesided else tw.view_as_real(result)).to(x.dtype)


@operator("STFT", "dynamic", reads="frame_step frame_length")
def short_time_fourier(
    signal: Tensor,
    frame_step: Any,
    window: Tensor | None = None,
    frame_length: Any = None,
    *,
    onesided: int = 1,
) -> Tensor:
    signal = signal if signal.ndim == 3 else signal.unsqueeze(-1)
    length = single(frame_length) or (signal.shape[1] if window is None else len(window))
    frames = signal.unfold(1, length, single(frame_step)).mT
    frames = frames if window is None else frames * window[:, None]
    return fourier(frames, onesided=onesided, opset=20)


def _cosine_window(
    size: Any, weights: list[float], periodic: int, dtype: DType | None, device: Device
) -> Tensor:
    angles = np.linspace(0, 2 * np.pi, single(size), endpoint=not periodic)
    window = np.cos(np.outer(angles, range(len(weights)))) @ weights
    return from_host(window.astype((dtype or tw.float32).numpy), device)


@operator("HannWindow", reads="size")
def hann(
    size: Any, *, periodic: int = 1, output_datatype: DType | None = None, device: Device
) -> Tensor:
    return _cosine_window(size, [0.5, -0.5], periodic, output_datatype, device)


@operator("BlackmanWindow", reads="size")
def blackman(
    size: Any, *, periodic: int = 1, output_datatype: DType | None = None, device: Device
) -> Tensor:
    return _cosine_window(size, [0.42, -0.5, 0.08], periodic, output_datatype, device)


@operator("HammingWindow", reads="size")
def hamming(
    size: Any,
    *,
    alpha: float = 0.54,
    beta: float = 0.46,
    periodic: int = 1,
    output_datatype: DType | None = None,
    opset: int,
    device: Device,
) -> Tensor:
    weights = [alpha, -beta] if opset >= 29 else [25 / 46, -21 / 46]
    return _cosine_window(size, weights, periodic, output_datatype, device)


@operator("MelWeightMatrix", reads="bands dft_length sample_rate lowest highest")
def mel_weights(
    bands: Any,
    dft_length: Any,
    sample_rate: Any,
    lowest: Any,
    highest: Any,
    *,
    output_datatype: DType | None = None,
    device: Device,
) -> Tensor:
    """Triangles between frequency bins that lie evenly on the mel scale."""
    low, high = (np.log1p(single(hertz) / 700) for hertz in (lowest, highest))
    hertz = 700 * np.expm1(np.linspace(low, high, single(bands) + 2, endpoint=False))
    edges = (single(dft_length) + 1) * hertz // single(sample_rate)
    left, peak, right = edges[:-2], edges[1:-1], edges[2:]
    bins = np.arange(single(dft_length) // 2 + 1)[:, None]
    widths = np.maximum(np.where(bins < peak, peak - left, right - peak), 1)
    weights = np.maximum(1 - abs(bins - peak) / widths, 0)
    return from_host(weights.astype((output_datatype or tw.float32).numpy), device)
