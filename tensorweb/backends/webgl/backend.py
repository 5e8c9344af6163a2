"""The back end: which emitter runs each kernel, and how launches and programs become routines."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from functools import lru_cache
from itertools import count, islice
from typing import Any

import numpy as np

from tensorweb.backends import kernels
from tensorweb.backends.interface import Backend, Launch, Layouts, Program, Recipe, Replay
from tensorweb.backends.webgl.context import Context, WebglStorage
from tensorweb.backends.webgl.planners import PLANNERS
from tensorweb.backends.webgl.routine import Emitter, Routine, Run, Scalars
from tensorweb.backends.webgl.textures import format_of
from tensorweb.backends.webgl.views import Argument, Block, View
from tensorweb.core import dtypes
from tensorweb.core.dtypes import DType, Number
from tensorweb.core.storage import Array, Storage

_SOFTWARE_RENDERERS = ("swiftshader", "llvmpipe", "softpipe", "software", "basic render")


class WebglLaunch:
    """A planned kernel. Its routine is written once the offsets and storage sizes are known.

    A Map takes most of an input's offset as an argument instead, so that a loop over the rows of a
    data set shares one routine.
    """

    def __init__(
        self,
        context: Context,
        kernel: kernels.Kernel,
        emit: Emitter,
        outputs: Layouts,
        inputs: Layouts,
    ) -> None:
        self.context = context
        self.layouts = outputs + inputs
        self._emit = emit
        self._written = len(outputs)
        self._count = len(self.layouts)
        self.first_movable = self._written if isinstance(kernel, kernels.Map) else self._count

    def __call__(self, *operands: Any) -> None:
        handles: list[int] = []
        places: list[int] = []
        scalars = operands[self._count :]
        scalar_count = len(scalars)
        for array in operands[: self._count]:
            storage, offset = array._storage, array._offset
            if offset >= 4 and len(handles) >= self.first_movable:
                scalars += ((offset & ~3) - 4,)
                offset = 4 + offset % 4
            handles.append(storage.handle)
            places += storage.size, offset
        _launch_routine(self, scalar_count, *places)(handles, scalars)

    def emit(self, routine: Routine, places: Sequence[tuple[Block, int]], scalars: Scalars) -> None:
        views = [
            View(block, layout.shape, layout.strides, offset)
            for layout, (block, offset) in zip(self.layouts, places, strict=True)
        ]
        self._emit(routine, views[: self._written], views[self._written :], scalars)


@lru_cache(maxsize=4096)
def _launch_routine(launch: WebglLaunch, scalar_count: int, *places: int) -> Run:
    """The routine of a launch, given each operand's storage size and offset in turn."""
    sizes, offsets = places[::2], places[1::2]
    storages = [(layout.dtype, size) for layout, size in zip(launch.layouts, sizes, strict=True)]
    routine = Routine(launch.context, storages)
    arguments = map(Argument, count())
    scalars = list(islice(arguments, scalar_count))
    found = []
    for block, offset in zip(routine.external, offsets, strict=True):
        is_moved = offset >= 4 and block.number >= launch.first_movable
        found.append((block._replace(start=next(arguments)) if is_moved else block, offset))
    launch.emit(routine, found, scalars)
    return routine.finish()


class WebglBackend(Backend):
    def __init__(self) -> None:
        self.context = Context()

    def allocator(self, dtype: DType, size: int) -> Callable[[], WebglStorage]:
        return self.context.allocator(dtype, size)

    def upload(self, values: np.ndarray) -> Storage:
        storage = self.allocator(dtypes.from_numpy(values.dtype), values.size)()
        self.context.upload(storage, values)
        return storage

    def download(self, array: Array) -> np.ndarray:
        return self.context.download(array._storage, array._offset, array._layout.size)

    def start_download(self, array: Array) -> Awaitable[np.ndarray]:
        return self.context.start_download(array._storage, array._offset, array._layout.size)

    async def finished(self) -> None:
        await self.context.wait(self.context.bridge.finished())

    def allocated_bytes(self) -> int:
        return WebglStorage.allocated

    def synchronize(self) -> None:
        self.context.check_status(always_wait=True)

    def release_idle(self) -> None:
        """Give the GPU back the textures that wait in the pool."""
        self.context.bridge.releaseIdle()

    def info(self) -> dict[str, Any]:
        context = self.context
        return {
            "renderer": context.renderer,
            "hardware": not any(name in context.renderer.lower() for name in _SOFTWARE_RENDERERS),
            "max_texture_size": context.limits.texture_size,
            "draw_buffers": context.limits.draw_buffers,
            **context.bridge.counts().to_py(),
        }

    def plan(
        self, kernel: kernels.Kernel, outputs: Layouts, inputs: Layouts
    ) -> Launch | Recipe | None:
        for layout in outputs + inputs:
            format_of(layout.dtype)  # refuses float64
        planner = PLANNERS.get(type(kernel))
        planned = planner and planner(kernel, outputs, inputs, self.context.limits)
        if planned is None or isinstance(planned, Recipe):
            return planned
        return WebglLaunch(self.context, kernel, planned, outputs, inputs)

    def link(self, program: Program) -> Replay:
        @lru_cache(maxsize=4)
        def routine_for(scalar_count: int, *sizes: int) -> Run:
            buffers = program.buffers
            routine = Routine(
                self.context, [(buffers[n].dtype, size) for n, size in enumerate(sizes)]
            )
            blocks = routine.external + [routine.block(*buffer) for buffer in buffers[len(sizes) :]]
            scalars = [*program.constants, *map(Argument, range(scalar_count))]
            for plan, places, numbers in program.steps:
                assert isinstance(plan.launch, WebglLaunch)
                found = [(blocks[buffer], offset) for buffer, offset in places]
                plan.launch.emit(routine, found, [scalars[number] for number in numbers])
            return routine.finish()

        def replay(external: Sequence[Any], varying: Sequence[Number]) -> None:
            run = routine_for(len(varying), *[storage.size for storage in external])
            run([storage.handle for storage in external], varying)

        return replay
