"""From a generated kernel to a launch.

    @generator
    def _scale(k, dtype):                  # runs once for each distinct set of arguments
        for row in k.range(k.begin, k.end):
            ... k.array(0), k.argument("columns") ...

    @planner(SomeKernel)
    def _plan(kernel, outputs, inputs):    # runs once for each distinct set of layouts
        return _scale(dtype).bind(outputs + inputs, units=rows, cost=columns / 4, columns=columns)

Whatever goes to a generator makes new code, so sizes and strides go to `bind` instead.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, wraps
from math import ceil
from typing import Any, TypeVar

from tensorweb.backends.dispatch import plan_for
from tensorweb.backends.interface import Launch, Layouts, Plan, Recipe
from tensorweb.backends.wasm import scheduler
from tensorweb.backends.wasm.builder import Builder
from tensorweb.backends.wasm.machine import machine, words
from tensorweb.backends.wasm.values import F32, F64, I32, I64, Type, Value
from tensorweb.core import dtypes
from tensorweb.core.dtypes import DType, Number
from tensorweb.formula.expression import Expr

# Given a kernel and the layouts of its outputs and inputs. None declines a tuned kernel.
Planner = Callable[[Any, Layouts, Layouts], Launch | Recipe | None]
AnyPlanner = TypeVar("AnyPlanner", bound=Planner)

PLANNERS: dict[type, Planner] = {}  # by the type of kernel

_CHUNK_NANOSECONDS = 5_000
_LEAST_SHARED_NANOSECONDS = 12_000


def planner(kernel_type: type) -> Callable[[AnyPlanner], AnyPlanner]:
    """Register the function that plans a kernel: one of `kernels`, or a step of a recipe."""

    def register(plan: AnyPlanner) -> AnyPlanner:
        PLANNERS[kernel_type] = plan
        return plan

    return register


def planned(kernel: Any, outputs: Layouts, inputs: Layouts) -> Plan:
    """The plan of a recipe's step, which is never declined."""
    plan = plan_for(kernel, outputs, inputs)
    assert plan is not None
    return plan


def scalar_type(dtype: DType) -> Type:
    """How a scalar lies in a launch's block: widened, and a bool as 0 or 1."""
    if dtype.is_floating_point:
        return F64 if dtype.itemsize == 8 else F32
    return I64 if dtype.itemsize == 8 else I32


def scalar_converter(dtype: DType) -> Callable[[Number], Number]:
    """What makes any Python number fit a scalar's type. Storing a float rounds it by itself."""
    return float if dtype in (dtypes.float32, dtypes.float64) else dtype.convert


class KernelBuilder(Builder):
    """A module whose main function does the units of work from `begin` up to `end`.

    `begin` and `end` belong to that function. `scratch`, the address of this thread's own bytes,
    and the launch's arrays and arguments can be read in any function, at the price of a load.
    """

    begin: Value
    end: Value

    def __init__(self) -> None:
        super().__init__(machine().shared, machine().relaxed)
        self.run = self.imported("run", I32, result=I32)
        self.block = self.global_variable(self.value(I32, 0))
        self.scratch = self.global_variable(self.value(I32, 0))
        # Where things lie in the block: arrays by number, arguments by name, scalars by leaf.
        self.offsets: dict[int | str | Expr, int] = {}
        self.block_bytes = scheduler.HEADER_BYTES

    def _field(self, key: int | str | Expr, type: Type) -> Value:
        if key not in self.offsets:
            self.offsets[key] = self.block_bytes
            self.block_bytes += type.lane_bytes
        return self.load(type, self.block, self.offsets[key])

    def array(self, number: int) -> Value:
        """The address of the first element of an array, counting outputs and then inputs."""
        return self._field(number, I32)

    def argument(self, name: str, type: Type = I32) -> Value:
        """A 32-bit number that `bind` gets under this name: an int, or for F32 a float."""
        return self._field(name, type)

    def table(self, name: str) -> Value:
        """The address of a list of 32-bit integers that `bind` gets under this name."""
        return self.block + self._field(name, I32)

    def scalar(self, leaf: Expr) -> Value:
        return self._field(leaf, scalar_type(leaf.dtype))

    def report_bad_index(self, index: Value, size: Value) -> None:
        """Make the launch raise IndexError for an I64 index. The caller skips the access."""
        self.store(scheduler.BAD_INDEX, index)
        self.store(scheduler.BAD_SIZE, size)
        self.store(scheduler.STATUS, self.value(I32, scheduler.BAD_INDEX_FOUND))


class Code:
    """A compiled kernel. It holds a slot of the table for as long as a cache or plan needs it."""

    def __init__(self, k: KernelBuilder) -> None:
        self.block_bytes = k.block_bytes
        self.arrays = {key: at for key, at in k.offsets.items() if isinstance(key, int)}
        self.scalars = {key: at for key, at in k.offsets.items() if isinstance(key, Expr)}
        self._arguments = {key: at for key, at in k.offsets.items() if isinstance(key, str)}
        self._define_entry(k)
        self._module = machine().keep(k.assemble())
        self._free_slots = machine().free_slots
        self._identity, self.entry = machine().install(self._module)

    def __del__(self) -> None:
        if hasattr(self, "entry"):
            self._free_slots.append(self._identity[0])

    def _define_entry(self, k: KernelBuilder) -> None:
        """`launch(block, *addresses, *scalars)` fills in the block and runs it."""
        fields = [(I32, offset) for offset in self.arrays.values()]
        for leaf, offset in self.scalars.items():
            kind = scalar_type(leaf.dtype)
            # JavaScript's numbers cannot hold 64 bits, so those cross in halves.
            fields += [(I32, offset), (I32, offset + 4)] if kind is I64 else [(kind, offset)]

        @k.function(I32, *[kind for kind, _ in fields], export="launch")
        def launch(block: Value, *values: Value) -> Value:
            for value, (_, offset) in zip(values, fields, strict=True):
                k.store(block, value, offset)
            return k.run(block)

    def bind(
        self,
        layouts: Layouts,
        *,
        units: int,
        cost: float,
        scratch: int = 0,
        parallel: bool = True,
        **arguments: float | Sequence[int],
    ) -> Launch:
        """A launch on arrays of these layouts, of `units` pieces of about `cost` nanoseconds each.

        Unless `parallel`, the units run in order on one thread. `scratch` bytes for each thread
        stay reserved, so keep them to a few megabytes. Arguments that the code does not read are
        left out.
        """
        machine().provide(scratch)
        grain = min(units, ceil(_CHUNK_NANOSECONDS / cost))
        shared = parallel and grain < units and units * cost >= _LEAST_SHARED_NANOSECONDS
        microseconds = min(ceil(units * cost / 1000), 2**31 - 1)
        block = [*self._identity, units, grain, shared * microseconds]
        block += [0] * (self.block_bytes // 4 - len(block))
        for name, offset in self._arguments.items():
            value = arguments[name]
            if isinstance(value, int):
                block[offset // 4] = value
            elif isinstance(value, float):
                block[offset // 4] = int.from_bytes(F32.encode(value), "little")
            else:
                block[offset // 4] = 4 * len(block)
                block += value
        binding = Binding(self, words(*block))
        sizes = tuple([layout.dtype.itemsize for layout in layouts])
        make = _launcher(sizes, tuple(self.arrays), tuple(self.scalars))
        launch = make(self.entry, binding.storage.address, machine().failure)
        launch.binding = binding
        return launch


class Binding:
    """Code and a block of arguments. A launch keeps it as `binding`, from which programs copy."""

    def __init__(self, code: Code, block: bytes) -> None:
        self.code = code
        self.block = block
        self.storage = machine().keep(block)


def generator(generate: Callable[..., None]) -> Callable[..., Code]:
    """Turn `generate(k, *key)`, which emits a kernel's main function, into cached `code(*key)`."""

    @lru_cache(maxsize=512)
    @wraps(generate)
    def code(*key: Any) -> Code:
        k = KernelBuilder()

        @k.function(I32, I32, I32, I32, export="work")
        def work(block: Value, begin: Value, end: Value, scratch: Value) -> None:
            k.block.set(block)
            k.scratch.set(scratch)
            k.begin, k.end = begin, end
            generate(k, *key)

        compiled = Code(k)
        vars(k).clear()  # it and its values form cycles, and the collector may be off
        return compiled

    return code


@lru_cache(maxsize=512)
def _launcher(
    itemsizes: tuple[int, ...], arrays: tuple[int, ...], scalars: tuple[Expr, ...]
) -> Callable[..., Any]:
    """A maker of launches without loops, since this is the path of every eager operation."""
    values = [f"a{n}._storage.address + a{n}._offset * {itemsizes[n]}" for n in arrays]
    scope: dict[str, Any] = {}
    for number, leaf in enumerate(scalars):
        convert = f"convert{number}"
        scope[convert] = scalar_converter(leaf.dtype)
        value = f"{convert}(scalars[{leaf.value}])"
        halves = f"(whole := {value}) & 0xFFFFFFFF, whole >> 32"
        values.append(halves if scalar_type(leaf.dtype) is I64 else value)
    source = (
        "def make(entry, block, failure):\n"
        f"    def launch({''.join(f'a{n}, ' for n in range(len(itemsizes)))}*scalars):\n"
        f"        if entry(block, {', '.join(values)}):\n"
        "            raise failure()\n"
        "    return launch"
    )
    exec(source, scope)
    return scope.pop("make")
