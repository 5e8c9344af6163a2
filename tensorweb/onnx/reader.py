"""From the bytes of a model file to a graph, with the model's own functions inlined."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, MutableMapping, Sequence
from typing import Any, NamedTuple

from tensorweb.core.errors import FileFormatError
from tensorweb.onnx import stored
from tensorweb.onnx.graph import Graph, Node, Port, trimmed
from tensorweb.onnx.proto import parse, text
from tensorweb.onnx.stored import Stored

MAX_FILE_BYTES = 2**31 - 1  # protobuf's own limit; larger models keep their weights in data files
MAX_DEPTH = 32  # of subgraphs and function calls inside each other
MAX_NODES = 500_000


class Metadata(NamedTuple):
    """What onnxruntime's `get_modelmeta` gives."""

    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


class Document(NamedTuple):
    """What a model file says. The constants of all subgraphs are gathered in one place."""

    graph: Graph
    inputs: list[Port]
    overridable: list[Port]  # inputs that have an initialiser
    constants: dict[str, Stored]
    initializers: set[str]  # the constants that no Constant node made
    metadata: Metadata


class _Scope(NamedTuple):
    names: MutableMapping[str, str]  # from the file's names to unique ones
    opsets: dict[str, int]
    arguments: dict[str, Any]  # the attributes of the function call that is being inlined
    depth: int


def read(model: Any, outputs: Sequence[str] | None) -> Document:
    """The document of a parsed model, cut at `outputs` if they are given."""
    source = model.graph
    if not source.output or not model.opset_import:
        raise FileFormatError("it is cut off or of another format: it has no outputs or no opset")
    reader = _Reader(model.functions)
    _check_count(reader.count_nodes(source.node, 0))
    scope = _Scope({}, _opsets(model.opset_import), {}, 0)
    graph = reader.graph(source, scope, outputs)
    _check_count(graph.size)  # a function may use a subgraph that it is given many times
    ports = [_port(value) for value in source.input]
    words = (model.producer_name, source.name, source.doc_string, model.domain, model.doc_string)
    custom = {text(entry.key): text(entry.value) for entry in model.metadata_props}
    needed = set(graph.captured)
    return Document(
        graph,
        [port for port in ports if port.name in graph.inputs],
        [port for port in ports if port.name in reader.constants],
        {name: tensor for name, tensor in reader.constants.items() if name in needed},
        reader.initializers,
        Metadata._make([*map(text, words), model.model_version, custom]),
    )


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else text(name)


def _opsets(imports: Iterable[Any]) -> dict[str, int]:
    return {_domain(entry.domain): entry.version for entry in imports}


def _port(value: Any) -> Port:
    kind, form = value.type, "{}"
    for holder, word in (("optional_type", "optional"), ("sequence_type", "seq")):
        if kind.HasField(holder):
            kind, form = getattr(kind, holder).elem_type, form.format(word + "({})")
    if not kind.HasField("tensor_type"):
        return Port(text(value.name), form.format("map") if kind.HasField("map_type") else None)
    tensor = kind.tensor_type
    shape = [
        # Some converters write -1 for a free size.
        axis.dim_value
        if axis.HasField("dim_value") and axis.dim_value >= 0
        else text(axis.dim_param) or None
        for axis in tensor.shape.dim
    ]
    element = f"tensor({stored.type_name(tensor.elem_type)})"
    return Port(text(value.name), form.format(element), shape if tensor.HasField("shape") else None)


def _check_count(nodes: int) -> None:
    if nodes > MAX_NODES:
        raise FileFormatError(f"it has more than {MAX_NODES:,} nodes with its functions inlined")


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise FileFormatError(f"its subgraphs and functions nest more than {MAX_DEPTH} deep")


class _Reader:
    def __init__(self, functions: Iterable[Any]) -> None:
        self.functions = {(_domain(f.domain), f.name, f.overload): f for f in functions}
        self.function_sizes: dict[int, int] = {}
        self.constants: dict[str, Stored] = {}
        self.initializers: set[str] = set()
        self.taken: set[str] = set()

    def function_of(self, node: Any) -> Any:
        return self.functions.get((_domain(node.domain), node.op_type, node.overload))

    def count_nodes(self, nodes: Sequence[Any], depth: int) -> int:
        """How many there will be, without inlining: a few functions can multiply into billions."""
        _check_depth(depth)
        total = len(nodes)
        for node in nodes if self.functions else ():
            if (function := self.function_of(node)) is not None:
                if id(function) not in self.function_sizes:
                    size = self.count_nodes(function.node, depth + 1)
                    size += self.count_in_subgraphs(function.attribute_proto, depth + 1)
                    self.function_sizes[id(function)] = size
                total += self.function_sizes[id(function)]
            total += self.count_in_subgraphs(node.attribute, depth)
        return total

    def count_in_subgraphs(self, attributes: Iterable[Any], depth: int) -> int:
        graphs = [parse("Graph", attribute.g) for attribute in attributes if attribute.g]
        return sum(self.count_nodes(graph.node, depth + 1) for graph in graphs)

    def unique(self, name: str) -> str:
        while name in self.taken:
            name = f"{name}#{len(self.taken)}"
        self.taken.add(name)
        return name

    def declare(self, names: Iterable[str], scope: _Scope) -> None:
        """Give unique names to the values that one graph or function makes."""
        seen = set()
        for name in filter(None, map(text, names)):
            if name in seen:
                raise FileFormatError(f"it defines the value '{name}' twice")
            seen.add(name)
            scope.names[name] = self.unique(name)

    def resolve(self, names: Iterable[str], scope: _Scope) -> tuple[str, ...]:
        try:
            return tuple([name and scope.names[text(name)] for name in names])
        except KeyError as error:
            raise FileFormatError(f"it uses the value {error}, which nothing defines") from None

    def graph(self, source: Any, scope: _Scope, cut: Sequence[str] | None = None) -> Graph:
        _check_depth(scope.depth)
        tensors = {text(tensor.name): stored.from_message(tensor) for tensor in source.initializer}
        tensors |= {text(s.values.name): Stored("sparse", ()) for s in source.sparse_initializer}
        fed = [text(value.name) for value in source.input if text(value.name) not in tensors]
        if "" in (*tensors, *fed, *(value.name for value in source.output)):
            raise FileFormatError("an input, output or initialiser has no name")
        self.declare([*tensors, *fed, *(n for node in source.node for n in node.output)], scope)
        for name, tensor in zip(self.resolve(tensors, scope), tensors.values()):
            self.constants[name] = tensor
            self.initializers.add(name)
        results = [_port(value) for value in source.output]
        if cut is not None:
            _check_cut(cut, list(scope.names))
            declared = {port.name: port for port in results}
            results = [declared.get(name, Port(name)) for name in cut]
        outputs = self.resolve([port.name for port in results], scope)
        graph = Graph(self.nodes(source.node, scope), (), outputs, results)
        inputs = self.resolve(fed, scope)
        if cut is not None:
            inputs = tuple(name for name in inputs if name in graph.captured)
        return Graph(graph.nodes, inputs, outputs, results)

    def nodes(self, sources: Iterable[Any], scope: _Scope) -> list[Node]:
        nodes = []
        for source in sources:
            domain, op = _domain(source.domain), text(source.op_type)
            node = Node(
                f"{domain}.{op}" if domain else op,
                trimmed(self.resolve(source.input, scope)),
                self.resolve(source.output, scope),
                self.attributes(source.attribute, scope),
                scope.opsets.get(domain, 0),
                text(source.name),
            )
            if self.functions and (function := self.function_of(source)) is not None:
                nodes += self.inline(node, function, scope)
            elif node.op == "Constant" and (tensor := _constant_of(node)):
                self.constants[node.outputs[0]] = tensor
            else:
                nodes.append(self.with_tensors_as_inputs(node))
        return nodes

    def with_tensors_as_inputs(self, node: Node) -> Node:
        """A tensor attribute becomes a last input, so that all constants are read in one way."""
        for key, value in list(node.attributes.items()):
            if isinstance(value, Stored):
                name = self.unique(f"{node.name}.{key}")
                self.constants[name] = node.attributes.pop(key)
                node = node._replace(inputs=(*node.inputs, name))
        return node

    def inline(self, call: Node, function: Any, outer: _Scope) -> list[Node]:
        _check_depth(outer.depth + 1)
        given = [*call.inputs, *[""] * len(function.input)]
        scope = _Scope(
            dict(zip(map(text, function.input), given)),
            outer.opsets | _opsets(function.opset_import),
            {},
            outer.depth + 1,
        )
        defaults = self.attributes(function.attribute_proto, scope)
        scope = scope._replace(arguments=defaults | call.attributes)
        self.declare([name for node in function.node for name in node.output], scope)
        results = self.resolve(function.output, scope)
        if len(call.outputs) > len(results) or len(call.inputs) > len(function.input):
            raise FileFormatError(f"the {call} has more inputs or outputs than its function")
        links = [
            Node("Identity", (result,), (name,), {}, scope.opsets.get("", 0), call.name)
            for result, name in zip(results, call.outputs)
        ]
        return self.nodes(function.node, scope) + links

    def attributes(self, sources: Iterable[Any], scope: _Scope) -> dict[str, Any]:
        found = {}
        for source in sources:
            if not source.ref_attr_name:
                found[text(source.name)] = self.attribute(source, scope)
            elif source.ref_attr_name in scope.arguments:
                found[text(source.name)] = scope.arguments[source.ref_attr_name]
        return found

    def attribute(self, source: Any, scope: _Scope) -> Any:
        """The value, or None for a kind that no operator reads."""
        match source.type:
            case 1:
                return source.f
            case 2:
                return source.i
            case 3:
                return text(source.s)
            case 4:
                return stored.from_message(source.t)
            case 5:
                inner = scope._replace(names=ChainMap({}, scope.names), depth=scope.depth + 1)
                return self.graph(parse("Graph", source.g), inner)
            case 6:
                return tuple(source.floats)
            case 7:
                return tuple(source.ints)
            case 8:
                return tuple(map(text, source.strings))
        return None


def _constant_of(node: Node) -> Stored | None:
    """The tensor that a Constant node gives, if it is one of numbers."""
    if len(node.attributes) != 1 or len(node.outputs) != 1 or not node.outputs[0]:
        return None
    ((key, value),) = node.attributes.items()
    if isinstance(value, Stored):
        return value
    for word, number, kind in (("value_float", float, "float"), ("value_int", int, "int64")):
        items = value if isinstance(value, tuple) else (value,)
        if key.startswith(word) and all(isinstance(item, number) for item in items):
            return stored.from_numbers(value, kind)
    return None


def _check_cut(wanted: Sequence[str], names: Sequence[str]) -> None:
    if not wanted:
        raise ValueError("outputs must name at least one value, or be None for the model's own")
    for name in wanted:
        if name not in names:
            from difflib import get_close_matches

            nearest = get_close_matches(name, names, 5, 0)
            raise ValueError(f"The model has no value named '{name}'. The nearest are {nearest}.")
