"""What a device must provide, and where to find each device's back end."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from tensorweb.backends.kernels import Kernel
from tensorweb.core.devices import Device
from tensorweb.core.dtypes import DType, Number
from tensorweb.core.layout import Layout
from tensorweb.core.storage import Array, Storage, view_of

Layouts = tuple[Layout, ...]

# Called with `(*outputs, *inputs, *scalars)`. It takes only the storage and offset from each array:
# the layouts are those it was planned for. A scalar may be any Python number; the launch converts.
Launch = Callable[..., None]


class Recipe(NamedTuple):
    """A kernel done in several launches, such as packing and then multiplying.

    `steps` is called like a launch, with arrays that have the planned layouts. It only allocates
    and runs other kernels through `dispatch`, so the compiler can see and plan each of them.
    """

    steps: Callable[..., None]


class Plan:
    """A kernel made ready for operands of certain layouts. Get one from `dispatch.plan_for`."""

    __slots__ = ("inputs", "is_recipe", "kernel", "launch", "outputs")

    def __init__(
        self, kernel: Kernel, outputs: Layouts, inputs: Layouts, launch: Launch | Recipe
    ) -> None:
        self.kernel = kernel
        self.outputs = outputs
        self.inputs = inputs
        self.is_recipe = isinstance(launch, Recipe)
        self.launch = _follow(launch, outputs + inputs) if isinstance(launch, Recipe) else launch


def _follow(recipe: Recipe, layouts: Layouts) -> Launch:
    def launch(*operands: Any) -> None:
        pairs = zip(operands, layouts, strict=False)
        arrays = [view_of(array._storage, layout, array._offset) for array, layout in pairs]
        recipe.steps(*arrays, *operands[len(layouts) :])

    return launch


class Buffer(NamedTuple):
    """A storage of a compiled program."""

    dtype: DType
    size: int


class Step(NamedTuple):
    """One launch of a compiled program. Its plan is not a recipe."""

    plan: Plan
    places: tuple[tuple[int, int], ...]  # for each output and input: a buffer's number, an offset
    scalars: tuple[int, ...]  # numbers in the program's list of scalars


class Program(NamedTuple):
    """Launches to replay on one device.

    The caller brings the storages of the first `external` buffers to each replay. The others are
    temporaries, which the back end places, and which live from their first step to their last.
    The list of scalars starts with the `constants`, and the caller brings the rest.
    """

    steps: tuple[Step, ...]
    buffers: tuple[Buffer, ...]
    external: int
    constants: tuple[Number, ...]

    def last_uses(self) -> dict[int, int]:
        """For each temporary, the number of the last step that touches it."""
        return {
            buffer: number
            for number, step in enumerate(self.steps)
            for buffer, _ in step.places
            if buffer >= self.external
        }


Replay = Callable[[Sequence[Storage], Sequence[Number]], None]


class Backend(ABC):
    """Memory and kernels on one device. The constructor raises DeviceError if it is missing."""

    # Whether compiled programs should keep the images between layers channels-last.
    prefers_channels_last = True

    @abstractmethod
    def allocator(self, dtype: DType, size: int) -> Callable[[], Storage]:
        """A quick function that makes storages of `size` elements (maybe 0), with any contents."""

    @abstractmethod
    def upload(self, values: np.ndarray) -> Storage:
        """A new storage with a copy of a flat, contiguous array."""

    @abstractmethod
    def download(self, array: Array) -> np.ndarray:
        """The values of a non-empty, contiguous view, flat, in a writable array."""

    @abstractmethod
    def plan(self, kernel: Kernel, outputs: Layouts, inputs: Layouts) -> Launch | Recipe | None:
        """How to run a kernel on these layouts. None declines a tuned kernel."""

    @abstractmethod
    def allocated_bytes(self) -> int:
        """The size of all live storages."""

    def info(self) -> dict[str, Any]:
        """Facts for `tw.info()`: what is in use, and why anything is off."""
        return {}

    def synchronize(self) -> None:  # noqa: B027 (most devices finish within the launch)
        """Wait until every launch so far has finished."""

    async def finished(self) -> None:  # noqa: B027
        """Like `synchronize`, while the page goes on."""

    def start_download(self, array: Array) -> Awaitable[np.ndarray] | None:
        """Like `download`, while the page goes on. None where there is nothing to wait for."""
        return None

    def link(self, program: Program) -> Replay:
        """Make a program ready to replay. A device behind the bridge does so in one call."""
        allocators = [self.allocator(*buffer) for buffer in program.buffers]
        last_uses = program.last_uses()

        def replay(external: Sequence[Storage], varying: Sequence[Number]) -> None:
            storages = dict(enumerate(external))
            scalars = (*program.constants, *varying)
            for number, (plan, places, scalar_numbers) in enumerate(program.steps):
                arrays = []
                for (buffer, offset), layout in zip(
                    places, plan.outputs + plan.inputs, strict=True
                ):
                    if buffer not in storages:
                        storages[buffer] = allocators[buffer]()
                    arrays.append(view_of(storages[buffer], layout, offset))
                plan.launch(*arrays, *[scalars[index] for index in scalar_numbers])
                for buffer, _ in places:
                    if last_uses.get(buffer) == number:
                        storages.pop(buffer, None)

        return replay


@cache
def backend_of(device: Device) -> Backend:
    """A device's back end, which is imported and started on first use."""
    return import_module(f"tensorweb.backends.{device.type}").create()
