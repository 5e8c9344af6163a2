"""The graph that operations leave behind: nodes, their edges, and the values that they save.

Tensors point at nodes, and nodes at earlier nodes and at leaves. Nothing points back, so reference
counting alone frees a graph.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from itertools import count
from sys import getrefcount
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from tensorweb.autograd.hooks import Hooks
from tensorweb.autograd.mode import is_grad_enabled
from tensorweb.core.layout import Layout
from tensorweb.core.storage import Array

if TYPE_CHECKING:
    from weakref import ref

    from tensorweb.autograd.variable import Variable

# Where a gradient goes: a leaf, or a node and the number of one of its results.
History = tuple["Node", int]
Edge = Any

Result = TypeVar("Result", bound="Variable")

_sequence = count()
_dying: list[dict[str, Any]] = []
_collection: ContextVar[list[Saved] | None] = ContextVar("saved_values", default=None)


class Saved:
    """A tensor's values and place in the graph, kept for a gradient rule.

    `utils.checkpoint` replaces the `values` with a function that saves them anew when needed.
    """

    __slots__ = ("edge", "values", "version")

    def __init__(self, tensor: Variable, results: Sequence[Any]) -> None:
        self.values: Any = tensor.detach()
        self.version = tensor._storage.version
        self.edge: Edge = tensor._edge() if tensor._tracked else None
        for slot, result in enumerate(results):
            if result is tensor:
                self.edge = slot  # an edge to the saving node itself would be a cycle
                break
        if (collection := _collection.get()) is not None:
            collection.append(self)

    def restore(self, node: Node) -> Variable:
        if callable(self.values):
            again = self.values()
            self.values, self.version = again.values, again.version
        values, edge = self.values, self.edge
        if values._storage.version != self.version:
            raise RuntimeError(
                "one of the variables needed for gradient computation has been modified by an "
                f"inplace operation: [{values.dtype} {list(values.shape)}], which {node.name()} "
                f"needs, is at version {values._storage.version}; expected version {self.version} "
                "instead. Use the out-of-place form of that operation, or clone() the tensor first."
            )
        if edge is None or not is_grad_enabled():
            return values
        if isinstance(edge, Array):
            return edge  # type: ignore[return-value]
        tensor = values.detach()
        tensor._set_history((node, edge) if isinstance(edge, int) else edge)
        return tensor


def collect_saved(call: Callable[[], Any]) -> tuple[Any, list[Saved]]:
    """A call's result, and all that its operations saved for backward, in order."""
    outer, saved = _collection.get(), list[Saved]()
    try:
        _collection.set(saved)
        return call(), saved
    finally:
        _collection.set(outer)


def is_collecting_saved() -> bool:
    return _collection.get() is not None


class Partial(NamedTuple):
    """A gradient that is zero in most places, which a rule may give in place of a tensor.

    `add_to(total, values)` adds it to the input's gradient so far, in place. So many reads of small
    parts of a tensor cost no more in backward than they did to make.
    """

    add_to: Callable[[Any, Any], Any]
    values: Any


def is_unshared(box: list[Any]) -> bool:
    """Whether only this box refers to the gradient in it, which may then be kept or overwritten."""
    return getrefcount(box[0]) == 2 and getrefcount(box[0]._storage) == 2


class Node:
    """One recorded operation: a tensor's `grad_fn`."""

    def __init__(self, title: str, edges: list[Edge], results: tuple[Layout | None, ...]) -> None:
        self.title = title
        self.edges = edges
        self.results = results
        # Every consumer of a node is made after it, so these numbers give an order for backward.
        self.sequence = next(_sequence)
        self.hooks: dict[int, Hooks] | None = None  # on the gradient of each result
        self.retained: dict[int, ref[Variable]] | None = None  # results that keep their gradient
        self.freed = False

    def __del__(self, dying: list[dict[str, Any]] = _dying) -> None:
        # Each node would free the one before it, and a long chain overflow a browser's stack.
        if dying:
            dying.append(self.__dict__)
            return
        try:
            dying.append(self.__dict__)
            for fields in dying:  # which grows as earlier nodes die
                fields.clear()
        finally:
            del dying[:]

    def name(self) -> str:
        return self.title

    def __repr__(self) -> str:
        return f"<{self.title} object at {id(self):#x}>"

    @property
    def next_functions(self) -> tuple[tuple[Node | None, int], ...]:
        return tuple(
            edge if type(edge) is tuple else (None if edge is None else AccumulateGrad(edge), 0)
            for edge in self.edges
        )

    def differentiate(self, grads: list[Any], needed: list[bool]) -> Sequence[Any]:
        """A gradient or None for each edge, from one for each result."""
        raise NotImplementedError

    def free(self) -> None:
        """Drop the saved values."""

    def restore(self, saved: Sequence[Any]) -> list[Any]:
        if self.freed:
            raise RuntimeError(
                "Trying to backward through the graph a second time, after its saved tensors were "
                "freed. Specify retain_graph=True in the first call of backward() or grad()."
            )
        return [item.restore(self) if type(item) is Saved else item for item in saved]


class AccumulateGrad(Node):
    """How a leaf appears in `next_functions`."""

    def __init__(self, variable: Variable) -> None:
        super().__init__("AccumulateGrad", [], (variable._layout,))
        self.variable = variable


class _RuleNode(Node):
    rules: list[tuple[Callable[..., Any], Sequence[Any]]]
    holds_tensors: bool

    def differentiate(self, grads: list[Any], needed: list[bool]) -> Sequence[Any]:
        (grad,), holds_tensors = grads, self.holds_tensors
        results = []
        for number, (rule, saved) in enumerate(self.rules):
            if needed[number]:
                results.append(rule(grad, *(self.restore(saved) if holds_tensors else saved)))
            else:
                results.append(None)
        return results

    def free(self) -> None:
        if self.holds_tensors:
            self.freed = True
            self.rules = [(unchanged, ())] * len(self.rules)


class _JointNode(Node):
    backward: Callable[..., Sequence[Any]]
    saved: Sequence[Any]

    def differentiate(self, grads: list[Any], needed: list[bool]) -> Sequence[Any]:
        return self.backward(grads, needed, *self.restore(self.saved))

    def free(self) -> None:
        if any(type(item) is Saved for item in self.saved):
            self.freed, self.saved = True, ()


def nodes_under(roots: Sequence[Edge]) -> set[Node]:
    nodes: set[Node] = set()
    stack = list(roots)
    while stack:
        edge = stack.pop()
        if type(edge) is tuple and edge[0] not in nodes:
            nodes.add(edge[0])
            stack.extend(edge[0].edges)
    return nodes


def leaves_under(roots: Sequence[Edge]) -> set[Any]:
    """The leaves that a gradient at the roots would reach."""
    edges = [*roots, *(edge for node in nodes_under(roots) for edge in node.edges)]
    return {edge for edge in edges if isinstance(edge, Array)}


def unchanged(grad: Any) -> Any:
    """The rule of an operation that passes its gradient on as it is."""
    return grad


def _edge_of(value: Any) -> Edge:
    return value._edge() if getattr(value, "_tracked", False) else None


def _save(values: Sequence[Any], results: Sequence[Any]) -> list[Any]:
    """Values for a node to keep. Those that are not tensors stay as they are."""
    return [Saved(item, results) if isinstance(item, Array) else item for item in values]  # type: ignore[arg-type]


def needs_grad(*values: Any) -> bool:
    """Whether an operation on these values, which need not all be tensors, is to be recorded."""
    if is_grad_enabled():
        for value in values:
            if getattr(value, "_tracked", False) and value._edge() is not None:
                return True
    return False


def record(title: str, result: Result, *rules: tuple[Any, ...]) -> Result:
    """Make `result` differentiable, if any input needs that, and return it.

    Each rule is `(input, gradient, *saved)`, and `gradient(grad, *saved)` gives that input's
    gradient. The engine sums it over broadcast axes and gives it the input's dtype and device.
    A rule gets tensors through `saved` and never by closure, so that they are checked and freed.

    >>> record("MulBackward0", product, (a, mul, b), (b, mul, a))
    """
    if not is_grad_enabled() or not result._layout.dtype.is_floating_point:
        return result
    edges, kept, holds_tensors = [], [], False
    for source, gradient, *saved in rules:
        if getattr(source, "_tracked", False) and (edge := source._edge()) is not None:
            for number, item in enumerate(saved):
                if isinstance(item, Array):
                    saved[number], holds_tensors = Saved(item, (result,)), True  # type: ignore[arg-type]
            edges.append(edge)
            kept.append((gradient, saved))
    if edges:
        node = _RuleNode(title, edges, (result._layout,))
        node.rules, node.holds_tensors = kept, holds_tensors  # type: ignore[assignment]
        result._set_history((node, 0))
    return result


def record_joint(
    title: str,
    results: Sequence[Any],
    inputs: Sequence[Any],
    backward: Callable[..., Sequence[Any]],
    saved: Sequence[Any] = (),
) -> Node | None:
    """Record an operation that has several results, or whose gradients share work.

    `backward(grads, needed, *saved)` gets a gradient or None for each result and a bool for each
    input, and gives a gradient or None for each input.
    """
    if not needs_grad(*inputs):
        return None
    layouts = tuple(result._layout if isinstance(result, Array) else None for result in results)
    node = _JointNode(title, [_edge_of(value) for value in inputs], layouts)
    node.backward, node.saved = backward, _save(saved, results)
    for slot, layout in enumerate(layouts):
        if layout is not None and layout.dtype.is_floating_point:
            results[slot]._set_history((node, slot))
    return node
