"""Layers that learn their input's size from their first call, and then become the usual layer."""

from __future__ import annotations

from typing import Any

from tensorweb.nn.modules import batchnorm, conv
from tensorweb.nn.modules.linear import Linear
from tensorweb.nn.modules.module import Module
from tensorweb.nn.modules.state import own_state
from tensorweb.nn.parameter import Parameter, UninitializedBuffer, UninitializedParameter, is_lazy
from tensorweb.tensor import Tensor


class _Lazy(Module):
    """The constructor is the usual layer's, without its first argument."""

    _size_name: str  # the attribute that holds that argument

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(0, *args, **options)  # type: ignore[call-arg]
        for name, tensor in own_state(self).items():
            if tensor.dtype.is_floating_point:
                kind = (
                    UninitializedParameter if isinstance(tensor, Parameter) else UninitializedBuffer
                )
                setattr(self, name, kind(device=tensor.device, dtype=tensor.dtype))

    def _size_of(self, input: Tensor) -> int:
        raise NotImplementedError

    def _shape_of(self, name: str) -> tuple[int, ...]:
        raise NotImplementedError

    def has_uninitialized_params(self) -> bool:
        return any(map(is_lazy, own_state(self).values()))

    def initialize_parameters(self, input: Tensor) -> None:
        setattr(self, self._size_name, self._size_of(input))
        if self.has_uninitialized_params():  # a state dict may have filled them
            for name, tensor in own_state(self).items():
                if is_lazy(tensor):
                    tensor.materialize(self._shape_of(name))
            self.reset_parameters()
        kinds: Any = type(self).__mro__
        if kinds[0].__module__ == __name__:  # a user's subclass keeps its own methods
            self.__class__ = next(kind for kind in kinds if not issubclass(kind, _Lazy))

    def __call__(self, input: Tensor, *args: Any, **kwargs: Any) -> Any:
        self.initialize_parameters(input)
        return Module.__call__(self, input, *args, **kwargs)


class LazyLinear(_Lazy, Linear):
    _size_name = "in_features"

    def _size_of(self, input: Tensor) -> int:
        return input.shape[-1]

    def _shape_of(self, name: str) -> tuple[int, ...]:
        return (self.out_features, self.in_features) if name == "weight" else (self.out_features,)


class _LazyConv(_Lazy):
    _size_name = "in_channels"

    def _size_of(self, input: Tensor) -> int:
        return input.size(-1 - self._rank)

    def _shape_of(self, name: str) -> tuple[int, ...]:
        return self._weight_shape() if name == "weight" else (self.out_channels,)


class _LazyNorm(_Lazy):
    _size_name = "num_features"

    def _size_of(self, input: Tensor) -> int:
        return input.size(1)

    def _shape_of(self, name: str) -> tuple[int, ...]:
        return (self.num_features,)


class LazyConv1d(_LazyConv, conv.Conv1d): ...


class LazyConv2d(_LazyConv, conv.Conv2d): ...


class LazyConv3d(_LazyConv, conv.Conv3d): ...


class LazyConvTranspose1d(_LazyConv, conv.ConvTranspose1d): ...


class LazyConvTranspose2d(_LazyConv, conv.ConvTranspose2d): ...


class LazyConvTranspose3d(_LazyConv, conv.ConvTranspose3d): ...


class LazyBatchNorm1d(_LazyNorm, batchnorm.BatchNorm1d): ...


class LazyBatchNorm2d(_LazyNorm, batchnorm.BatchNorm2d): ...


class LazyBatchNorm3d(_LazyNorm, batchnorm.BatchNorm3d): ...
