"""Discrete Fourier transforms. numpy computes them, through the host.

All of them are one transform of complex values, whose gradient is the opposite transform.
"""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from tensorweb.autograd.tape import record
from tensorweb.core import dtypes
from tensorweb.core.defaults import defaults
from tensorweb.core.names import nothing_more
from tensorweb.core.shapes import Shape, integers
from tensorweb.ops.complex_tensor import ComplexTensor, view_as_real
from tensorweb.ops.creation import tensor
from tensorweb.ops.launch import through_host
from tensorweb.ops.padding import constant_pad_nd, pad
from tensorweb.ops.ranges import arange
from tensorweb.ops.reducer import Dims
from tensorweb.ops.registry import publish, with_options
from tensorweb.tensor import Tensor

__getattr__ = nothing_more(__name__)


# For each `norm`: the power of the signal's length that a forward transform divides by.
_FORWARD_POWERS = {None: 0.0, "backward": 0.0, "ortho": 0.5, "forward": 1.0}


def _transform(pairs: Tensor, axes: Shape, sign: int, scale: float) -> Tensor:
    """Sums of the values times `exp(sign * 2 pi i j k / n)`, scaled."""

    def compute(parts: np.ndarray) -> np.ndarray:
        values = parts.astype(np.float64, order="C").view(np.complex128)
        if sign < 0:
            values = np.fft.fftn(values, axes=axes)
        else:
            values = np.fft.ifftn(values, axes=axes, norm="forward")
        return np.concatenate([values.real * scale, values.imag * scale], -1, dtype=parts.dtype)

    result = through_host("fft", compute, pairs)
    return record("FftC2CBackward0", result, (pairs, _transform, axes, -sign, scale))


def _lengths(input: Tensor, s: Dims, dim: Dims, is_half: bool) -> dict[int, int]:
    """The signal's length along each axis to transform. The input may hold half of the last."""
    if dim is None:
        dim = tuple(range(-(input.ndim if s is None else len(integers([s]))), 0))
    axes = [input._axis(axis) for axis in integers([dim])]
    wanted = (-1,) * len(axes) if s is None else integers([s])
    if not axes or not input.ndim or len(wanted) != len(axes) or len(set(axes)) != len(axes):
        raise RuntimeError(
            f"a transform needs distinct dims and a size for each, not {dim} and {s}"
        )
    lengths = {axis: input.shape[axis] if n == -1 else n for axis, n in zip(axes, wanted)}
    if is_half and wanted[-1] == -1:
        lengths[axes[-1]] = 2 * (lengths[axes[-1]] - 1)
    if min(lengths.values()) < 1:
        raise RuntimeError(f"Invalid number of data points ({min(lengths.values())}) specified")
    return lengths


def _fitted(pairs: Tensor, lengths: dict[int, int]) -> Tensor:
    """The values cut, or padded with zeros, to the lengths."""
    growth = [lengths.get(axis, size) - size for axis, size in enumerate(pairs.shape)]
    widths = [width for amount in reversed(growth) for width in (0, amount)]
    return constant_pad_nd(pairs, widths) if any(growth) else pairs


def _general(input: Tensor, s: Dims, dim: Dims, norm: str | None, name: str) -> Tensor:
    """The transform called `name`: fft, ifft, rfft, irfft, hfft or ihfft."""
    takes_half, gives_half = name in ("irfft", "hfft"), name in ("rfft", "ihfft")
    if norm not in _FORWARD_POWERS:
        raise RuntimeError(f'Invalid normalization mode: "{norm}"')
    if input.dtype is dtypes.float16 or (gives_half and input.dtype.is_complex):
        raise RuntimeError(f"{name} does not take {input.dtype}")
    lengths = _lengths(input, s, dim, takes_half)
    last, length = list(lengths.items())[-1]
    half = length // 2 + 1
    wide = input.dtype.to_real() if input.dtype.category >= dtypes.FLOATING else defaults.dtype
    pairs = view_as_real(input.to(dtypes.COMPLEX_OF[wide]))
    if takes_half:
        # The missing half mirrors the given one, so it adds as much again to the real part.
        counts = np.where(2 * np.arange(half) % length == 0, 1, 2)
        weights = pairs.new_tensor(counts).view(-1, *[1] * (input.ndim - last))
        pairs = _fitted(pairs, {last: half}) * weights
    sign, power = -1, _FORWARD_POWERS[norm]
    if name.startswith("i"):
        sign, power = 1, 1 - power
    pairs = _transform(
        _fitted(pairs, lengths), tuple(lengths), sign, prod(lengths.values()) ** -power
    )
    if takes_half:
        return pairs.select(-1, 0).contiguous()
    return ComplexTensor(pairs.narrow(last, 0, half).contiguous() if gives_half else pairs)


def _family(name: str) -> tuple[Callable[..., Tensor], ...]:
    """A transform in one dimension, in two, and in any number."""

    def one(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
        return _general(input, n, dim, norm, name)

    def two(input: Tensor, s: Dims = None, dim: Dims = (-2, -1), norm: str | None = None) -> Tensor:
        return _general(input, s, dim, norm, name)

    def many(input: Tensor, s: Dims = None, dim: Dims = None, norm: str | None = None) -> Tensor:
        return _general(input, s, dim, norm, name)

    one.__name__, two.__name__, many.__name__ = name, f"{name}2", f"{name}n"
    return with_options(one), with_options(two), with_options(many)


fft, fft2, fftn = _family("fft")
ifft, ifft2, ifftn = _family("ifft")
rfft, rfft2, rfftn = _family("rfft")
irfft, irfft2, irfftn = _family("irfft")
hfft, hfft2, hfftn = _family("hfft")
ihfft, ihfft2, ihfftn = _family("ihfft")


def fftfreq(n: int, d: float = 1.0, *, dtype: Any = None, **options: Any) -> Tensor:
    return tensor(np.fft.fftfreq(n, d), dtype or defaults.dtype, **options)


def rfftfreq(n: int, d: float = 1.0, *, dtype: Any = None, **options: Any) -> Tensor:
    return tensor(np.fft.rfftfreq(n, d), dtype or defaults.dtype, **options)


def _shifted(input: Tensor, dim: Dims, direction: int) -> Tensor:
    axes = tuple(range(input.ndim)) if dim is None else integers([dim])
    return input.roll([direction * (input.size(axis) // 2) for axis in axes], axes)


def fftshift(input: Tensor, dim: Dims = None) -> Tensor:
    """Move the frequency 0 to the middle."""
    return _shifted(input, dim, 1)


def ifftshift(input: Tensor, dim: Dims = None) -> Tensor:
    return _shifted(input, dim, -1)


def _centred(window: Tensor | None, width: int, n_fft: int, like: Tensor) -> Tensor:
    """A window, which is flat unless given, in the middle of a frame."""
    window = like.new_ones(width) if window is None else window
    if window.shape != (width,) or width > n_fft:
        raise RuntimeError(f"expected a window of length win_length = {width}, at most n_fft")
    return pad(window, ((n_fft - width) // 2, (n_fft - width + 1) // 2))


@publish()
def stft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
) -> Tensor:
    """The transforms of sliding windows of real signals, as `[*batch, frequency, time]`."""
    if return_complex is None:
        raise RuntimeError("stft requires return_complex to be given: pass return_complex=True")
    if input.ndim not in (1, 2):
        raise RuntimeError(f"stft expects a 1D or 2D tensor, not one of shape {list(input.shape)}")
    window = _centred(window, win_length or n_fft, n_fft, input)
    if center:
        input = pad(input.unsqueeze(0), (n_fft // 2,) * 2, pad_mode).squeeze(0)
    frames = input.unfold(-1, n_fft, hop_length or n_fft // 4) * window
    spectra = (fft if onesided is False else rfft)(frames, norm="ortho" if normalized else None).mT
    return spectra if return_complex else view_as_real(spectra)


@publish()
def istft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: bool = False,
) -> Tensor:
    """The real signals whose `stft` is nearest to the input."""
    if return_complex:
        raise NotImplementedError("istft gives only real signals")
    half = n_fft // 2 + 1
    if not input.dtype.is_complex or input.shape[-2] != (n_fft if onesided is False else half):
        raise RuntimeError(f"istft expects the complex result of an stft with n_fft = {n_fft}")
    frames = irfft(input.mT, n_fft, norm="ortho" if normalized else None)
    window = _centred(window, win_length or n_fft, n_fft, frames)
    hop, count = hop_length or n_fft // 4, input.shape[-1]
    total, start = n_fft + hop * (count - 1), n_fft // 2 if center else 0
    places = arange(total, device=frames.device).unfold(0, n_fft, hop).flatten()

    def overlapped(parts: Tensor) -> Tensor:
        whole = parts.new_zeros(*parts.shape[:-2], total).index_add(-1, places, parts.flatten(-2))
        return whole[..., start : total - start if length is None else start + length]

    weights = overlapped(window.square().expand(count, n_fft))
    if weights.min() < 1e-11:
        raise RuntimeError("istft needs windows whose overlap covers every sample")
    signal = overlapped(frames * window) / weights
    return signal if length is None else pad(signal, (0, length - signal.shape[-1]))
