"""Nodes made ready to run: operator and attributes are resolved once, at load."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, Protocol
from weakref import WeakKeyDictionary

from tensorweb.backends.dispatch import unwatched
from tensorweb.core.devices import CPU, Device
from tensorweb.core.errors import DeviceError, OutOfMemoryError
from tensorweb.onnx.graph import Node, trimmed
from tensorweb.onnx.operators import registry
from tensorweb.onnx.stored import DTYPES, type_name
from tensorweb.onnx.support import DTYPE_ATTRIBUTES
from tensorweb.onnx.values import Known, as_numbers
from tensorweb.ops.generator import Generator
from tensorweb.tensor import Tensor

_MOST_REMEMBERED = 4096


class Context:
    """What all steps of a run share, and later runs too while the weights stay as they are."""

    def __init__(self, device: Device, compiles: bool = False) -> None:
        self.device = device
        # Weights, constants, and what follows from them alone.
        self.fixed: dict[str, Any] = {}
        # The results of shape arithmetic.
        self.remembered: dict[Any, Sequence[Known]] = {}
        # A function for each stretch, or None to keep the run eager.
        self.compiled: dict[Any, Callable[..., Any]] | None = {} if compiles else None
        self._copies: WeakKeyDictionary[Known, Tensor] = WeakKeyDictionary()

    def twin(self, compiles: bool = False) -> Context:
        """It shares all but `compiled`, so a compiled function that holds it makes no cycle."""
        twin = Context(self.device, compiles)
        twin.fixed, twin.remembered, twin._copies = self.fixed, self.remembered, self._copies
        return twin

    def copy_of(self, value: Known) -> Tensor:
        """A Known value on the device."""
        if self.device is CPU:
            return value.host
        copy = self._copies.get(value)
        if copy is None:
            copy = self._copies[value] = value.on(self.device)
        return copy


_HOST = Context(CPU)


def signature(node: Node) -> str:
    """Equal for nodes that compute the same from the same inputs."""
    return f"{node.op} {node.opset} {[bool(name) for name in node.outputs]} {node.attributes}"


def read_inputs(node: Node) -> list[str]:
    """The inputs whose elements the operator needs on the host."""
    operator = registry.get(node.op)
    return [n for key, n in zip(operator.inputs, node.inputs) if n and key in operator.reads]


def _option(key: str, value: Any) -> Any:
    """An attribute as its operator takes it."""
    if key == "seed":
        return Generator().manual_seed(hash(value))
    return DTYPES.get(type_name(value)) if key in DTYPE_ATTRIBUTES else value


class Step:
    def __init__(self, node: Node, known: set[str]) -> None:
        """`known` names the values that are sure to be Known, and gains this step's if they are."""
        self.node = node
        self.inputs = node.inputs
        self.uses = node.uses
        self.outputs = trimmed(node.outputs)
        operator = registry.get(node.op)
        self.measures = operator.kind == "measure"
        self.folds = operator.kind in ("pure", "dynamic")
        self.is_known = self.measures or (self.folds and known.issuperset(node.inputs))
        # Whether its launches follow from shapes and Known values, and so can be replayed.
        self.is_static = self.is_known or (
            operator.kind != "dynamic" and known.issuperset(read_inputs(node))
        )
        if self.is_known:
            known.update(self.outputs)

        self.signature = signature(node)
        self.takes_device = "device" in operator.keywords
        provided = {"opset": node.opset, "outputs": len(self.outputs)}
        options = {key: value for key, value in provided.items() if key in operator.keywords}
        options |= {key: _option(key, value) for key, value in node.attributes.items()}
        self.function = partial(operator.function, **options) if options else operator.function
        keys = list(enumerate(operator.inputs[: len(node.inputs)]))
        self.reads = [at for at, key in keys if key in operator.reads]
        self.operands = [at for at, key in keys if key in operator.operands]

    def run(self, values: dict[str, Any], context: Context) -> Sequence[Any]:
        try:
            results = self._compute(values, context)
            if len(results) < len(self.outputs):
                raise ValueError(f"it gives {len(results)} results, not {len(self.outputs)}")
        except (OutOfMemoryError, DeviceError, IndexError) as error:
            error.add_note(f"In the {self.node}.")
            raise
        except Exception as error:
            shapes = [list(getattr(values[name], "shape", ())) for name in self.inputs]
            raise RuntimeError(f"The {self.node} failed on inputs of {shapes}: {error}") from error
        return results

    def _compute(self, values: dict[str, Any], context: Context) -> Sequence[Any]:
        args = [values[name] for name in self.inputs]
        if self.measures:
            value = args[0] if args else None
            args = [len(value) if isinstance(value, list) else getattr(value, "shape", None)]
            return self._recall(args, context)
        for value in args:
            if type(value) is not Known and value is not None:
                return self._call(args, context)
        return self._recall(args, context) if self.folds else self._call(args, context)

    def _call(self, args: list[Any], context: Context) -> Sequence[Any]:
        for at in self.reads:
            args[at] = as_numbers(args[at])
        for at in self.operands:
            if type(args[at]) is Known and not args[at].shape:
                args[at] = args[at].numbers  # which kernels take as it is
        args = [context.copy_of(value) if type(value) is Known else value for value in args]
        if self.takes_device:
            results = self.function(*args, device=context.device)
        else:
            results = self.function(*args)
        return results if isinstance(results, tuple) else (results,)

    def _recall(self, args: list[Any], context: Context) -> Sequence[Known]:
        """Compute on the host. Layers repeat their shape arithmetic, so most of it is looked up."""
        key = (self.signature, *args)
        results = context.remembered.get(key)
        if results is None:
            if self.measures:
                results = [Known.of(self.function(*args))]
            else:
                results = [Known(result) for result in unwatched(self._call, args, _HOST)]
            if all(getattr(value, "is_small", True) for value in (*key, *results)):
                if len(context.remembered) >= _MOST_REMEMBERED:
                    context.remembered.clear()
                context.remembered[key] = results
        return results


class Part(Protocol):
    """A step, or several that run as one."""

    uses: tuple[str, ...]
    outputs: tuple[str, ...]

    def run(self, values: dict[str, Any], context: Context) -> Sequence[Any]: ...


# Parts in their order, each with the values that no later one needs.
Schedule = list[tuple[Part, list[str]]]


def scheduled(
    parts: Sequence[Part], outputs: Collection[str], fixed: Collection[str] = ()
) -> Schedule:
    """Each value but the outputs and the fixed ones is freed by the last part that touches it."""
    schedule = []
    seen = {"", *outputs}
    for part in reversed(parts):
        touched = dict.fromkeys((*part.uses, *part.outputs))
        drops = [name for name in touched if name not in seen and name not in fixed]
        schedule.append((part, drops))
        seen.update(touched)
    return schedule[::-1]


def run_schedule(schedule: Schedule, values: dict[str, Any], context: Context) -> None:
    """Add each part's results to `values`, and take out those that are no longer needed."""
    for part, drops in schedule:
        if len(part.outputs) == 1:
            values[part.outputs[0]] = part.run(values, context)[0]
        else:
            values.update(zip(part.outputs, part.run(values, context)))
            values[""] = None  # an omitted input, whatever an omitted output was
        for name in drops:
            del values[name]
