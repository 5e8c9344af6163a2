"""PyTorch's wrapper for several GPUs, for the one that a page has."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensorweb.nn.modules.module import Module
from tensorweb.tensor import Tensor


class DataParallel(Module):
    """Calls `module` on the whole batch, with tensor arguments moved to its device."""

    def __init__(self, module: Module, device_ids: Sequence[Any] | None = None) -> None:
        super().__init__()
        if device_ids is not None and len(device_ids) > 1:
            raise ValueError(f"A page has one GPU, so device_ids cannot be {list(device_ids)}")
        self.module = module

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        weight = next(self.parameters(), None)

        def moved(value: Any) -> Any:
            return (
                value.to(weight.device)
                if isinstance(value, Tensor) and weight is not None
                else value
            )

        return self.module(*map(moved, args), **{name: moved(x) for name, x in kwargs.items()})
