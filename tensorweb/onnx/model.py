"""An ONNX model as a module: its weights under the file's names, and its calls."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tensorweb.core.devices import Device
from tensorweb.nn import Module, Parameter
from tensorweb.onnx.feeds import Inlets
from tensorweb.onnx.halves import halves_of, in_single_precision
from tensorweb.onnx.plan import Plan
from tensorweb.onnx.reader import Document
from tensorweb.onnx.runner import Runner, Slots
from tensorweb.onnx.state import Role, in_training, roles_of, unshared
from tensorweb.onnx.stored import Locate, Stored, decode
from tensorweb.onnx.values import Known
from tensorweb.ops.creation import empty
from tensorweb.ops.launch import from_host
from tensorweb.tensor import Tensor

_MOST_RUNNERS = 8
_MOST_LEVELS = 16  # of modules for one dotted name


class Model(Module):
    """A loaded model. Get one from `load` or `load_url`.

    `inputs` and `outputs` describe what it takes and gives, each with a name, a type and a shape.
    """

    def __init__(self, document: Document, locate: Locate, device: Device) -> None:
        super().__init__()
        original, document = document, unshared(document)
        original.constants.clear()  # or the caller's document would keep every weight's bytes
        self.inputs = tuple(document.inputs)
        self.outputs = document.graph.results
        self.overridable = tuple(document.overridable)
        self.metadata = document.metadata
        self._inlets = Inlets(self.inputs, self.overridable)
        self._output_names = [port.name for port in self.outputs]
        self._graph = document.graph
        self._constants: dict[str, Known] = {}
        self._weights: dict[str, Stored] = {}
        self._slots: Slots = {}
        self._runners: dict[Any, Runner] = {}
        # It follows `.to()`, also in a model without weights.
        self.register_buffer("_marker", empty(0, device=device), persistent=False)

        self._halves = halves_of(document)
        roles = roles_of(document)
        self._buffer_names = {name for name, role in roles.items() if role == "buffer"}
        for name, role in roles.items():
            # Each tensor's bytes are freed as soon as the device has them.
            stored = document.constants.pop(name)
            values = decode(name, stored, locate)
            if role == "known":
                self._constants[name] = Known.of(values)
            else:
                self._weights[name] = Stored(stored.type, stored.shape)
                self._adopt(name, from_host(values, device), role, name in document.initializers)
        self.eval()
        self._runner(frozenset())

    def _adopt(self, name: str, tensor: Tensor, role: Role, is_initializer: bool) -> None:
        """Register a weight. Dots make submodules, so the state has the names of PyTorch's."""
        *path, key = name.split(".", _MOST_LEVELS)
        owner: Module = self
        for part in path:
            part = _free_name(owner, part, taken_by_modules=False)
            if part not in owner._modules:
                owner.add_module(part, Module())
            owner = owner._modules[part]
        key = _free_name(owner, key)
        if role == "parameter":
            owner.register_parameter(key, Parameter(tensor))
        else:
            owner.register_buffer(key, tensor, persistent=is_initializer)
        self._slots[name] = (owner._parameters if role == "parameter" else owner._buffers, key)

    @property
    def device(self) -> Device:
        return self._buffers["_marker"]._layout.device

    def _runner(self, overridden: frozenset[str]) -> Runner:
        key = (self.training, overridden)
        if key not in self._runners:
            if len(self._runners) >= _MOST_RUNNERS:
                self._runners.clear()
            tables: list[dict[str, Any]] = [self._constants, self._weights, self._slots]
            constants, weights, slots = (
                {name: value for name, value in table.items() if name not in overridden}
                for table in tables
            )
            graph = in_training(self._graph, self._buffer_names) if self.training else self._graph
            graph = in_single_precision(graph, self._halves)
            self._runners[key] = Runner(Plan(graph, constants, weights), slots, self.training)
        return self._runners[key]

    def run(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        """The outputs by name, from the inputs by name."""
        device = self.device
        values = self._inlets.accept(feeds, device)
        runner = self._runner(frozenset(values.keys() & self._inlets.overridable.keys()))
        return dict(zip(self._output_names, runner(values, device)))

    def forward(self, /, *args: Any, **named: Any) -> Any:
        """The output, or a tuple of several, from inputs in their order or by name."""
        names = [port.name for port in self.inputs]
        if args and isinstance(args[0], dict):
            raise TypeError("Pass a dict of inputs as model(**feeds), or to model.run(feeds).")
        if len(args) > len(names):
            raise TypeError(f"The model takes the inputs {names}, and got {len(args)}.")
        if twice := named.keys() & names[: len(args)]:
            raise TypeError(f"The model got the input '{twice.pop()}' twice.")
        results = self.run(dict(zip(names, args)) | named)
        ordered = tuple(results[name] for name in self._output_names)
        return ordered[0] if len(ordered) == 1 else ordered

    def _apply(self, *args: Any, **options: Any) -> Any:
        self._runners.clear()  # their prepared weights would stay on the old device
        return super()._apply(*args, **options)

    def _guarded_state(self) -> list[Any]:
        weights = [holder[key] for holder, key in self._slots.values()]
        return [self.training, self.device, *weights]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_runners": {}}

    def __repr__(self) -> str:
        sides = [", ".join(port.name for port in side) for side in (self.inputs, self.outputs)]
        return f"{type(self).__name__}(({sides[0]}) -> ({sides[1]}))"


def _free_name(owner: Module, wanted: str, taken_by_modules: bool = True) -> str:
    """A file's name may be that of a module's own attribute, such as `training`."""
    name = wanted.replace(".", "_") or "_"
    while hasattr(owner, name) and (taken_by_modules or name not in owner._modules):
        name += "_"
    return name
