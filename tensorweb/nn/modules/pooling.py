"""Pooling as modules."""

from __future__ import annotations

from typing import Any

from tensorweb.nn.functional import pools as F
from tensorweb.nn.modules.stateless import Stateless

_WINDOW = "kernel_size={kernel_size}, stride={stride}, padding={padding}"
_MAX_OPTIONS = "kernel_size stride padding dilation return_indices ceil_mode"
_UNPOOL_OPTIONS = "kernel_size stride padding"


class _Pool(Stateless, shown=_WINDOW):
    def _keep(self, name: str, value: Any) -> None:
        super()._keep(name, self.kernel_size if name == "stride" and value is None else value)


class _MaxPool(_Pool, shown=_WINDOW + ", dilation={dilation}, ceil_mode={ceil_mode}"): ...


class _AdaptivePool(Stateless, shown="output_size={output_size}"): ...


class _MaxUnpool(_Pool):
    def forward(self, input: Any, indices: Any, output_size: Any = None) -> Any:
        return super().forward(input, indices, output_size=output_size)


class MaxPool1d(_MaxPool, function=F.max_pool1d, options=_MAX_OPTIONS): ...


class MaxPool2d(_MaxPool, function=F.max_pool2d, options=_MAX_OPTIONS): ...


class MaxPool3d(_MaxPool, function=F.max_pool3d, options=_MAX_OPTIONS): ...


class AvgPool1d(_Pool, function=F.avg_pool1d): ...


class AvgPool2d(_Pool, function=F.avg_pool2d): ...


class AvgPool3d(_Pool, function=F.avg_pool3d): ...


class LPPool1d(Stateless, function=F.lp_pool1d): ...


class LPPool2d(Stateless, function=F.lp_pool2d): ...


class LPPool3d(Stateless, function=F.lp_pool3d): ...


class AdaptiveAvgPool1d(_AdaptivePool, function=F.adaptive_avg_pool1d): ...


class AdaptiveAvgPool2d(_AdaptivePool, function=F.adaptive_avg_pool2d): ...


class AdaptiveAvgPool3d(_AdaptivePool, function=F.adaptive_avg_pool3d): ...


class AdaptiveMaxPool1d(_AdaptivePool, function=F.adaptive_max_pool1d): ...


class AdaptiveMaxPool2d(_AdaptivePool, function=F.adaptive_max_pool2d): ...


class AdaptiveMaxPool3d(_AdaptivePool, function=F.adaptive_max_pool3d): ...


class MaxUnpool1d(_MaxUnpool, function=F.max_unpool1d, options=_UNPOOL_OPTIONS): ...


class MaxUnpool2d(_MaxUnpool, function=F.max_unpool2d, options=_UNPOOL_OPTIONS): ...


class MaxUnpool3d(_MaxUnpool, function=F.max_unpool3d, options=_UNPOOL_OPTIONS): ...
