"""Nodes made ready to run: operator and attributes are resolved once, at load."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from tensorweb.core.devices import CPU, Device
from tensorweb.core.errors import DeviceError, OutOfMemoryError
from tensorweb.onnx.graph import Node
from tensorweb.onnx.operators import registry
from tensorweb.onnx.stored import DTYPES, type_name
from tensorweb.onnx.support import DTYPE_ATTRIBUTES
from tensorweb.onnx.values import Known, as_numbers, unwatched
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

    def eager(self) -> Context:
        """It shares all but `compiled`, so a compiled function that holds it makes no cycle."""
        twin = Context(self.device)
        twin.fixed, twin.remembered, twin._copies = self.fixed, self.remembered, self._copies
        return twin

    def tensor(self, value: Any) -> Any:
        """A Known value on the device, and any other as it is."""
        if type(value) is not Known:
            return value
        if self.device is CPU:
            return value.host
        copy = self._copies.get(value)
        if copy is None:
            copy = self._copies[value] = value.on(self.device)
        return copy

    def operand(self, value: Any) -> Any:
        """Like `tensor`, but a Known 0-d value becomes a number, which kernels take as it is."""
        return value.numbers if type(value) is Known and not value.shape else self.tensor(value)

    def numbers(self, value: Any) -> Any:
        return as_numbers(value)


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
    def __init__(self, node: Node) -> None:
        self.node = node
        self.inputs = node.inputs
        self.uses = node.uses
        self.outputs = node.outputs
        while self.outputs and not self.outputs[-1]:
            self.outputs = self.outputs[:-1]
        self.drops: Sequence[str] = ()  # the values that no later step needs
        operator = registry.get(node.op)
        self.kind = operator.kind
        self.folds = self.kind in ("pure", "dynamic")
        self.signature = signature(node)
        self.takes_device = "device" in operator.keywords
        provided = {"opset": node.opset, "outputs": len(self.outputs)}
        options = {key: value for key, value in provided.items() if key in operator.keywords}
        options |= {key: _option(key, value) for key, value in node.attributes.items()}
        self.function = partial(operator.function, **options) if options else operator.function
        self.converters = [
            Context.numbers
            if key in operator.reads
            else Context.operand
            if key in operator.operands
            else Context.tensor
            for key in (*operator.inputs, *[""] * len(node.inputs))[: len(node.inputs)]
        ]

    def is_known(self, known: Collection[str]) -> bool:
        """Whether the results are Known, given the names of the values that are."""
        return self.kind == "measure" or (self.folds and all(n in known for n in self.inputs))

    def is_static(self, known: Collection[str]) -> bool:
        """Whether its launches follow from shapes and Known values, and so can be replayed."""
        if self.is_known(known):
            return True
        return self.kind != "dynamic" and all(name in known for name in read_inputs(self.node))

    def run(self, values: dict[str, Any], context: Context) -> Sequence[Any]:
        args = [values[name] for name in self.inputs]
        if self.folds:
            for value in args:
                if type(value) is not Known and value is not None:
                    break
            else:
                return self._recall(args, context)
        elif self.kind == "measure":
            value = args[0] if args else None
            size = len(value) if isinstance(value, list) else getattr(value, "shape", None)
            return self._recall([size], context)
        return self._call(args, context)

    def _call(self, args: Sequence[Any], context: Context) -> Sequence[Any]:
        args = [convert(context, value) for convert, value in zip(self.converters, args)]
        options = {"device": context.device} if self.takes_device else {}
        results = self.function(*args, **options)
        return results if isinstance(results, tuple) else (results,)

    def _recall(self, args: Sequence[Any], context: Context) -> Sequence[Known]:
        """Compute on the host. Layers repeat their shape arithmetic, so most of it is looked up."""
        key = (self.signature, *args)
        results = context.remembered.get(key)
        if results is None:
            if self.kind == "measure":
                results = [Known.of(self.function(*args))]
            else:
                results = [Known(result) for result in unwatched(self._call, args, _HOST)]
            if all(getattr(value, "is_small", True) for value in (*args, *results)):
                if len(context.remembered) >= _MOST_REMEMBERED:
                    context.remembered.clear()
                context.remembered[key] = results
        return results


def run_steps(steps: Sequence[Step], values: dict[str, Any], context: Context) -> None:
    """Add each step's results to `values`, and take out those that are no longer needed."""
    for step in steps:
        try:
            results = step.run(values, context)
            if len(results) < len(step.outputs):
                raise ValueError(f"it gives {len(results)} results, not {len(step.outputs)}")
        except (OutOfMemoryError, DeviceError, IndexError) as error:
            error.add_note(f"In the {step.node}.")
            raise
        except Exception as error:
            shapes = [list(getattr(values[name], "shape", ())) for name in step.inputs]
            raise RuntimeError(f"The {step.node} failed on inputs of {shapes}: {error}") from error
        values.update(zip(step.outputs, results))
        values[""] = results = None  # type: ignore[assignment]
        for name in step.drops:
            del values[name]
