"""`torch.amp`. Half precision is no quicker to compute with here, so everything stays as it is."""

from __future__ import annotations

from contextlib import ContextDecorator
from typing import Any

from tensorweb.core.dtypes import DType
from tensorweb.core.names import nothing_more

__getattr__ = nothing_more(__name__)


class autocast(ContextDecorator):
    """Lets the operations in a block use less precision. None of them does."""

    def __init__(
        self,
        device_type: str,
        dtype: DType | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        self.device = device_type

    def __enter__(self) -> autocast:
        return self

    def __exit__(self, *error: object) -> None:
        return None


def is_autocast_enabled(device_type: str | None = None) -> bool:
    return False


class GradScaler:
    """Scales by 1, as PyTorch's does without a GPU: float32 gradients do not underflow."""

    def __init__(self, device: str = "cuda", *schedule: Any, **options: Any) -> None:
        self.device = device

    def is_enabled(self) -> bool:
        return False

    def get_scale(self) -> float:
        return 1.0

    def scale(self, outputs: Any) -> Any:
        return outputs

    def unscale_(self, optimizer: Any) -> None:
        return None

    def step(self, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        return optimizer.step(*args, **kwargs)

    def update(self) -> None:
        return None

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        return None
