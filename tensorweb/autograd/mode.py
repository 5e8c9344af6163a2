"""Whether operations are recorded. Each asyncio task has its own mode, because tasks interleave."""

from __future__ import annotations

from collections.abc import Callable, Generator
from contextvars import ContextVar
from functools import wraps
from types import GeneratorType
from typing import Any

_enabled = ContextVar("grad_enabled", default=True)
_anomalies = ContextVar("anomaly_detection", default=False)

is_grad_enabled = _enabled.get
is_anomaly_enabled = _anomalies.get


def in_grad_mode(mode: bool, action: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Do something in a mode. Unlike a `with` block, this restores it after any interrupt."""
    outer = _enabled.get()
    try:
        _enabled.set(mode)
        return action(*args, **kwargs)
    finally:
        _enabled.set(outer)


class _GradMode:
    """Sets the mode within a `with` block, or within each call of a function that it decorates."""

    mode: bool

    def __new__(cls, argument: Any = None, **options: Any) -> Any:
        self = super().__new__(cls)
        if not callable(argument):
            return self
        self.__init__()  # type: ignore[misc]  # used as a decorator without parentheses
        return self(argument)

    def __enter__(self) -> None:
        self.outer = (*getattr(self, "outer", ()), _enabled.get())
        _enabled.set(self.mode)

    def __exit__(self, *error: object) -> None:
        _enabled.set(self.outer[-1])
        self.outer = self.outer[:-1]

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            result = in_grad_mode(self.mode, function, *args, **kwargs)
            return self._resume(result) if isinstance(result, GeneratorType) else result

        return call

    def _resume(self, generator: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """Run a generator's own code in this mode, and its caller's code in the caller's."""
        step: Callable[[Any], Any] = generator.send
        message = None
        while True:
            try:
                item = in_grad_mode(self.mode, step, message)
            except StopIteration as stop:
                return stop.value
            try:
                step, message = generator.send, (yield item)
            except BaseException as error:
                step, message = generator.throw, error


class no_grad(_GradMode):
    """Record nothing, so that results need no gradient and keep no graph alive."""

    mode = False


class enable_grad(_GradMode):
    """Record operations, also inside `no_grad`."""

    mode = True


class inference_mode(_GradMode):
    """Record nothing, unless `mode` is false."""

    def __init__(self, mode: bool = True) -> None:
        self.mode = not mode


class set_grad_enabled(_GradMode):
    """Set the mode at once. As a context manager or decorator, restore it afterwards."""

    def __init__(self, mode: bool) -> None:
        self.mode = bool(mode)
        self.outer = (_enabled.get(),)
        _enabled.set(self.mode)

    def __enter__(self) -> None:
        _enabled.set(self.mode)

    def __exit__(self, *error: object) -> None:
        _enabled.set(self.outer[0])

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        self.__exit__()
        return super().__call__(function)


class detect_anomaly:
    """Within a `with` block, make backward name the first operation whose gradient has a NaN."""

    def __init__(self, check_nan: bool = True) -> None:
        self.mode, self.outer = check_nan, _anomalies.get()

    def __enter__(self) -> None:
        _anomalies.set(self.mode)

    def __exit__(self, *error: object) -> None:
        _anomalies.set(self.outer)


class set_detect_anomaly(detect_anomaly):
    """Turn that check on or off at once. As a context manager, restore it afterwards."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        super().__init__(mode and check_nan)
        self.__enter__()
