"""Convolution and transposed convolution as modules."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensorweb.nn.functional.convolutions import convolve, convolve_transposed, same_padding
from tensorweb.nn.functional.spatial import covered
from tensorweb.nn.modules.linear import Weighted
from tensorweb.nn.modules.utils import unusual
from tensorweb.ops.padding import pad
from tensorweb.ops.windows import Sizes, per_axis, window_of
from tensorweb.tensor import Tensor


class _ConvNd(Weighted):
    _rank: int  # the number of spatial axes
    transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        if groups <= 0 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"in_channels ({in_channels}) and out_channels ({out_channels}) must be divisible "
                f"by groups ({groups})"
            )
        if padding_mode not in ("zeros", "reflect", "replicate", "circular"):
            raise ValueError(
                f"padding_mode must be zeros, reflect, replicate or circular, not {padding_mode!r}"
            )
        rank = self._rank
        self.in_channels, self.out_channels = in_channels, out_channels
        self.kernel_size = per_axis(kernel_size, rank, "kernel_size")
        self.stride = per_axis(stride, rank, "stride")
        self.padding = padding if isinstance(padding, str) else per_axis(padding, rank, "padding")
        self.dilation = per_axis(dilation, rank, "dilation")
        self.output_padding = (0,) * rank
        self.groups, self.padding_mode = groups, padding_mode
        if (
            isinstance(padding, str)
            and padding != "valid"
            and (padding, max(self.stride)) != ("same", 1)
        ):
            raise ValueError(f"padding={padding!r} must be 'valid', or 'same' with a stride of 1")
        self._make_parameters(
            self._weight_shape(), out_channels if bias else None, device=device, dtype=dtype
        )

    def _weight_shape(self) -> tuple[int, ...]:
        return self.out_channels, self.in_channels // self.groups, *self.kernel_size

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding: Any = self.padding
        if self.padding_mode != "zeros" and padding != "valid":
            sides = zip(padding, padding)
            if padding == "same":
                sides = zip(*same_padding(self.kernel_size, self.dilation))
            amounts = [amount for pair in reversed(list(sides)) for amount in pair]
            input, padding = pad(input, amounts, self.padding_mode), 0
        return convolve(
            self._rank, input, weight, bias, self.stride, padding, self.dilation, self.groups
        )

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        zeros, ones = (0,) * self._rank, (1,) * self._rank
        usual = {"padding": zeros, "dilation": ones, "output_padding": zeros, "groups": 1}
        own = vars(self) | {"bias": self.bias is not None}
        return (
            f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}, "
            f"stride={self.stride}{unusual(own, **usual, bias=True, padding_mode='zeros')}"
        )


class _ConvTransposeNd(_ConvNd):
    transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        if padding_mode != "zeros":
            raise ValueError(f'Only "zeros" padding mode is supported for {type(self).__name__}')
        window = kernel_size, stride, padding, dilation
        super().__init__(in_channels, out_channels, *window, groups, bias, "zeros", device, dtype)
        self.output_padding = per_axis(output_padding, self._rank, "output_padding")

    def _weight_shape(self) -> tuple[int, ...]:
        return self.in_channels, self.out_channels // self.groups, *self.kernel_size

    def _padding_to_reach(self, input: Tensor, output_size: Sequence[int]) -> tuple[int, ...]:
        rank, padding = self._rank, per_axis(self.padding, self._rank, "padding")
        window = window_of(rank, self.kernel_size, self.stride, padding, self.dilation)
        least = covered(window, input.shape[-rank:])
        extra = tuple(wanted - size for wanted, size in zip(output_size[-rank:], least))
        if len(extra) != rank or not all(
            0 <= more < step for more, step in zip(extra, self.stride)
        ):
            raise ValueError(
                f"requested an output size of {list(output_size)}, but valid sizes start at "
                f"{least} and grow by less than the stride {self.stride}"
            )
        return extra

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        extra = self.output_padding
        if output_size is not None:
            extra = self._padding_to_reach(input, output_size)
        options = self.stride, self.padding, extra, self.groups, self.dilation
        return convolve_transposed(self._rank, input, self.weight, self.bias, *options)


class Conv1d(_ConvNd):
    _rank = 1


class Conv2d(_ConvNd):
    _rank = 2


class Conv3d(_ConvNd):
    _rank = 3


class ConvTranspose1d(_ConvTransposeNd):
    _rank = 1


class ConvTranspose2d(_ConvTransposeNd):
    _rank = 2


class ConvTranspose3d(_ConvTransposeNd):
    _rank = 3
