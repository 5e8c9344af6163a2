"""Batch and instance normalisation: the layers that can keep running statistics."""

from __future__ import annotations

from typing import Any

from tensorweb.core import dtypes
from tensorweb.nn.functional.norms import batch_norm, instance_norm
from tensorweb.nn.modules.normalization import Affine
from tensorweb.ops.creation import empty
from tensorweb.tensor import Tensor


class _NormBase(Affine):
    _ranks: tuple[int, ...] = ()  # that the input may have

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        place = {"device": device, "dtype": dtype}
        for name in ("running_mean", "running_var"):
            self.register_buffer(
                name, empty(num_features, **place) if track_running_stats else None
            )
        counter = empty((), dtype=dtypes.int64, device=device) if track_running_stats else None
        self.register_buffer("num_batches_tracked", counter)
        self._make_affine((num_features,), affine, bias, device, dtype)

    def reset_running_stats(self) -> None:
        if self.track_running_stats:
            self.running_mean.zero_()
            self.running_var.fill_(1)
            self.num_batches_tracked.zero_()

    def reset_parameters(self) -> None:
        self.reset_running_stats()
        super().reset_parameters()

    def _check_input_dim(self, input: Tensor) -> None:
        if input._layout.rank not in self._ranks:
            expected = " or ".join(f"{rank}D" for rank in self._ranks)
            raise ValueError(f"expected {expected} input (got {input.ndim}D input)")

    def extra_repr(self) -> str:
        return (
            f"{self.num_features}, eps={self.eps}, momentum={self.momentum}, affine={self.affine}, "
            f"bias={self.bias is not None}, track_running_stats={self.track_running_stats}"
        )


class _BatchNorm(_NormBase):
    """Normalises each channel over the batch. With `momentum=None`, all batches count equally."""

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        mean, variance, momentum = self.running_mean, self.running_var, self.momentum
        if self.training and not self.track_running_stats:
            mean = variance = None
        elif self.training and self.num_batches_tracked is not None:
            count = self.num_batches_tracked.add_(1)
            momentum = 1 / count if momentum is None else momentum
        measure = self.training or mean is None
        return batch_norm(
            input, mean, variance, self.weight, self.bias, measure, momentum, self.eps
        )


class _InstanceNorm(_NormBase):
    """Normalises each channel of each sample."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        *place: Any,
        **options: Any,
    ) -> None:
        super().__init__(
            num_features, eps, momentum, affine, track_running_stats, *place, **options
        )

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        if input.ndim == self._ranks[0]:
            return _InstanceNorm.forward(self, input.unsqueeze(0)).squeeze(0)
        state = self.running_mean, self.running_var, self.weight, self.bias
        measure = self.training or not self.track_running_stats
        return instance_norm(input, *state, measure, self.momentum or 0.0, self.eps)


class BatchNorm1d(_BatchNorm):
    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    _ranks = (4,)


class BatchNorm3d(_BatchNorm):
    _ranks = (5,)


class InstanceNorm1d(_InstanceNorm):
    _ranks = (2, 3)


class InstanceNorm2d(_InstanceNorm):
    _ranks = (3, 4)


class InstanceNorm3d(_InstanceNorm):
    _ranks = (4, 5)
