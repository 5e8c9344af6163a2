"""The one way into the back ends: plans, launches and transfers, and who may watch them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from tensorweb.backends import kernels
from tensorweb.backends.faults import index_error
from tensorweb.backends.interface import Layouts, Plan, Recipe, backend_of
from tensorweb.backends.kernels import Kernel
from tensorweb.core.devices import Device
from tensorweb.core.dtypes import Number
from tensorweb.core.layout import Layout
from tensorweb.core.storage import Array, Storage, view_of
from tensorweb.formula.expression import leaves, operand, substitute

Made = TypeVar("Made")

_MOST_DERIVED = 4  # converted copies kept of one storage
_LARGEST_IN_WINDOW = 2**24  # tuned kernels multiply steps and paddings in 32 bits
_derived_copies: WeakKeyDictionary[Storage, Device] = WeakKeyDictionary()


class Watcher:
    """Stands between operations and devices. The recorder and the profiler are subclasses.

    Each method does the work itself, so an override calls it to go ahead.
    """

    records = False  # whether the launches will be replayed without the Python around them

    def allocate(self, layout: Layout) -> Storage:
        return allocator_for(layout)()

    def launch(self, plan: Plan, operands: tuple[Any, ...]) -> None:
        plan.launch(*operands)

    def upload(self, values: np.ndarray, device: Device) -> Storage:
        return backend_of(device).upload(values)

    def download(self, array: Array) -> np.ndarray:
        return backend_of(array._layout.device).download(array)

    def transfer(self, source: Array, layout: Layout) -> Storage:
        # Values cross in the target's order, and are cast on the host, which has every dtype.
        ordered = view_of(source._storage, source._layout.permuted(layout.order), source._offset)
        with np.errstate(all="ignore"):
            values = download(ordered).astype(layout.dtype.numpy, copy=False)
        return upload(values, layout.device)

    def expose(self, array: Array) -> None:
        """numpy is about to get a `cpu` array's memory, and may read or write it at any time."""

    def keep(self, array: Array) -> None:
        """Nothing will read an array, but the kernel that wrote it may raise, and so must run."""

    def host_trip(self, name: str) -> None:
        """An operation is about to compute on the host, because no kernel can do its work."""

    def unrepeatable(self, reason: str) -> None:
        """Something is about to happen that a replay of the launches would not repeat."""

    def runtime_scalars(self, produce: Callable[[], tuple[Number, ...]]) -> tuple[Number, ...]:
        return produce()

    def is_steady(self, array: Array) -> bool:
        storage = array._storage
        before, storage.last_asked = storage.last_asked, (storage.writes, array._layout)
        return before == storage.last_asked

    def derived(self, source: Array, key: Hashable, make: Callable[[], Made]) -> Made:
        storage = source._storage
        if storage.derived is None:
            storage.derived = {}
        key = (key, source._layout, source._offset)
        writes, made = storage.derived.pop(key, (None, None))
        if writes != storage.writes:
            made = None  # free the stale copy first
            made = make()
            for array in made if isinstance(made, tuple) else (made,):
                if isinstance(array, Array):
                    _derived_copies[array._storage] = array._layout.device
        storage.derived[key] = (storage.writes, made)
        if len(storage.derived) > _MOST_DERIVED:
            del storage.derived[next(iter(storage.derived))]
        return made


class _Watch:
    """Holds the current watcher. It is None on the usual path, where that is quickest to test."""

    __slots__ = ("current",)

    def __init__(self) -> None:
        self.current: Watcher | None = None


watch = _Watch()
_DIRECT = Watcher()


def watcher() -> Watcher:
    return watch.current or _DIRECT


def install(current: Watcher) -> None:
    watch.current = None if current is _DIRECT else current


def watched_by(current: Watcher, action: Callable[..., Made], *args: Any) -> Made:
    """Do something with another watcher in place of the current one.

    A `with` block would not do: an interrupt can come as its `__exit__` starts.
    """
    outer = watch.current
    try:
        install(current)
        return action(*args)
    finally:
        watch.current = outer


def unwatched(action: Callable[..., Made], *args: Any) -> Made:
    """Do something out of sight of the recorder, to which its results are then constants."""
    return watched_by(_DIRECT, action, *args)


@lru_cache(maxsize=4096, typed=True)
def plan_for(kernel: Kernel, outputs: Layouts, inputs: Layouts) -> Plan | None:
    """The plan for a kernel, or None for a tuned kernel that the device declines."""
    window = getattr(kernel, "window", ())
    if any(abs(number) > _LARGEST_IN_WINDOW for numbers in window for number in numbers):
        return None
    if all(layout.size for layout in outputs + inputs):
        launch = backend_of(outputs[0].device).plan(kernel, outputs, inputs)
    else:
        launch = _plan_empty(kernel, outputs, inputs)
    return None if launch is None else Plan(kernel, outputs, inputs, launch)


def _plan_empty(kernel: Kernel, outputs: Layouts, inputs: Layouts) -> Recipe | None:
    """Handle empty operands here, so that no back end meets one."""
    if not isinstance(kernel, kernels.FAMILIES):
        return None
    positions = inputs[0] if isinstance(kernel, kernels.Scatter) else outputs[0]
    if not positions.size:
        return Recipe(lambda *operands: None)
    if not isinstance(kernel, (kernels.Reduce, kernels.Matmul)):
        raise index_error(size=0)

    # Nothing is combined, so the tail is applied to the starting value.
    combine = kernel.combine if isinstance(kernel, kernels.Reduce) else "sum"
    replacements = {
        leaf: operand(leaf.value - 1, leaf.dtype)
        if leaf.value
        else kernels.identity_of(combine, leaf.dtype)
        for leaf in leaves("operand", kernel.tail)
    }
    fill = kernels.Map((substitute(kernel.tail, replacements),))
    first, count = kernel.arity, len(inputs)
    return Recipe(lambda output, *rest: run(fill, [output], rest[first:count], rest[count:]))


def launch(plan: Plan, *operands: Any) -> None:
    """Launch a plan with `(*outputs, *inputs, *scalars)`."""
    if watch.current is None:
        plan.launch(*operands)
    else:
        watch.current.launch(plan, operands)


def run(
    kernel: Kernel,
    outputs: Sequence[Array],
    inputs: Sequence[Array],
    scalars: Sequence[Number] = (),
) -> None:
    """Plan and launch a kernel that the device is known to accept."""
    plan = plan_for(
        kernel, tuple([array._layout for array in outputs]), tuple([a._layout for a in inputs])
    )
    assert plan is not None, f"{outputs[0]._layout.device} has no kernel for {kernel}"
    launch(plan, *outputs, *inputs, *scalars)


@lru_cache(maxsize=4096)
def allocator_for(layout: Layout) -> Callable[[], Storage]:
    return backend_of(layout.device).allocator(layout.dtype, layout.reach[1])


def allocate(layout: Layout) -> Array:
    """A new array with any contents."""
    return view_of(watcher().allocate(layout), layout)


def copy_as(source: Array, layout: Layout) -> Array:
    """A copy on the same device, with other strides or another dtype."""
    target = allocate(layout)
    run(kernels.copy_kernel(source._layout.dtype, layout.dtype), [target], [source])
    return target


def upload(values: np.ndarray, device: Device) -> Storage:
    """A new storage with an array's values in row-major order."""
    return watcher().upload(np.ascontiguousarray(values).reshape(-1), device)


def download(array: Array) -> np.ndarray:
    """An array's values on the host. On `cpu` they may share its memory."""
    layout = array._layout
    if not layout.size:
        return np.empty(layout.shape, layout.dtype.numpy)
    if not layout.is_contiguous:
        array = copy_as(array, layout.restrided(layout.shape))
    return watcher().download(array).reshape(layout.shape)


def transfer(source: Array, layout: Layout) -> Storage:
    """A storage with a non-empty array's values, in a dense layout on another device."""
    return watcher().transfer(source, layout)


def runtime_scalars(produce: Callable[[], tuple[Number, ...]]) -> tuple[Number, ...]:
    """Numbers that change from call to call, such as a learning rate or a random counter.

    A compiled program calls `produce` again before each replay, so it may advance a counter. Pass
    the numbers to kernels as they are: arithmetic on them belongs inside `produce`.
    """
    return watcher().runtime_scalars(produce)


def is_steady(array: Array) -> bool:
    """Whether a `derived` copy is likely to be used again, as that of a frozen weight is.

    Eagerly, the guess is yes if the same was last asked of its storage, with no write since.
    """
    return watcher().is_steady(array)


def derived(source: Array, key: Hashable, make: Callable[[], Made]) -> Made:
    """What `make` computes from `source` alone, such as packed weights, kept until a write.

    The result must not refer to `source`, which would be a cycle.
    """
    return watcher().derived(source, key, make)


def derived_bytes(device: Device) -> int:
    """The size of the copies that `derived` keeps on a device."""
    copies = _derived_copies.items()
    return sum(copy.size * copy.dtype.itemsize for copy, place in copies if place is device)
