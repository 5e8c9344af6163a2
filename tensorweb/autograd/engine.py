"""Runs the graph backwards. It is a loop, so a graph may be any depth."""

from __future__ import annotations

from collections.abc import Sequence
from heapq import heappop, heappush
from operator import attrgetter
from typing import Any

from tensorweb.autograd.hooks import Hooks
from tensorweb.autograd.mode import in_grad_mode, is_anomaly_enabled, is_grad_enabled
from tensorweb.autograd.tape import Edge, Node, Partial, is_unshared, leaves_under, nodes_under
from tensorweb.core.layout import Layout
from tensorweb.core.storage import Array

# The engine handles tensors only through their methods, which a later layer defines.
Tensor = Any
Tensors = Any


def backward(
    tensors: Tensors,
    grad_tensors: Tensors = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Tensors = None,
) -> None:
    """Add the gradients of `tensors` to the `.grad` of the leaves, or of `inputs` alone."""
    wanted = None
    if inputs is not None:
        inputs = _listed(inputs)
        wanted = _edges(inputs)
        for tensor in inputs:
            tensor.retain_grad()
    found = _run(_seeds(tensors, grad_tensors), wanted, retain_graph, create_graph)
    in_grad_mode(create_graph, _accumulate_all, found)


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Tensors = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    materialize_grads: bool = False,
) -> tuple[Tensor, ...]:
    """The gradients of `outputs` with respect to `inputs`. No leaf's `.grad` changes."""
    inputs = _listed(inputs)
    wanted = _edges(inputs)
    found = _run(_seeds(outputs, grad_outputs), wanted, retain_graph, create_graph)
    grads = [found.get(edge) for edge in wanted]
    for number, tensor in enumerate(inputs):
        if grads[number] is None and materialize_grads:
            grads[number] = tensor.new_zeros(tensor.shape, requires_grad=create_graph)
        elif grads[number] is None and not allow_unused:
            raise RuntimeError(
                f"The differentiated Tensor at index {number} appears to not have been used in "
                "the graph. Set allow_unused=True if this is the desired behavior."
            )
    return tuple(grads)


def _run(
    seeds: list[tuple[Edge, Tensor]], wanted: list[Edge] | None, retain: bool | None, create: bool
) -> dict[Edge, Tensor]:
    return in_grad_mode(create, _propagate, seeds, wanted, create if retain is None else retain)


def _listed(tensors: Tensors) -> list[Tensor]:
    listed = [tensors] if isinstance(tensors, Array) else list(tensors)
    for item in listed:
        if item is not None and not isinstance(item, Array):
            raise TypeError(f"autograd takes tensors, but got {type(item).__name__}")
    return listed


def _edges(inputs: list[Tensor]) -> list[Edge]:
    edges = [tensor._edge() for tensor in inputs]
    if not edges:
        raise RuntimeError("`inputs` cannot be empty")
    if any(edge is None for edge in edges):
        raise RuntimeError("One of the differentiated Tensors does not require grad")
    return edges


def _seeds(outputs: Tensors, grads: Tensors) -> list[tuple[Edge, Tensor]]:
    outputs = _listed(outputs)
    grads = [None] * len(outputs) if grads is None else _listed(grads)
    if len(grads) != len(outputs):
        raise RuntimeError(f"got {len(outputs)} tensors and {len(grads)} gradients")
    seeds = []
    for number, (output, seed) in enumerate(zip(outputs, grads, strict=True)):
        edge = output._edge()
        if edge is None:
            raise RuntimeError(
                f"element {number} of tensors does not require grad and does not have a grad_fn"
            )
        if seed is None:
            if output._layout.size != 1:
                raise RuntimeError("grad can be implicitly created only for scalar outputs")
            seed = output._filled(output._layout.packed(), 1)
        elif seed._layout.shape != output._layout.shape:
            raise RuntimeError(
                f"Mismatch in shape: grad_output[{number}] has a shape of {seed.shape} "
                f"and output[{number}] has a shape of {output.shape}."
            )
        seeds.append((edge, seed))
    return seeds


def reaches_beyond(outputs: Sequence[Tensor], leaves: Sequence[Tensor]) -> bool:
    """Whether the outputs depend on any other leaf that requires a gradient."""
    return not leaves_under([output._edge() for output in outputs]).issubset(leaves)


def _leading_to(wanted: set[Edge], roots: list[Edge]) -> set[Node]:
    """The nodes under the roots that must run for a gradient to reach a wanted edge."""
    useful: set[Node] = set()
    for node in sorted(nodes_under(roots), key=attrgetter("sequence")):
        for edge in node.edges:
            if edge in wanted or (type(edge) is tuple and edge[0] in useful):
                useful.add(node)
                break
    return useful


def _propagate(
    seeds: list[tuple[Edge, Tensor]], inputs: Sequence[Edge] | None, keep_graph: bool
) -> dict[Edge, Tensor]:
    """The gradient at each of `inputs` that gets one, or else at every leaf."""
    wanted = set(inputs or ())
    useful = None if inputs is None else _leading_to(wanted, [edge for edge, _ in seeds])
    found: dict[Edge, Tensor] = {}
    pending: dict[Node, list[Tensor]] = {}
    latest_first: list[tuple[int, Node]] = []
    detects_anomalies = is_anomaly_enabled()

    def needed_among(edges: list[Edge]) -> list[bool]:
        if useful is None:
            return [edge is not None for edge in edges]
        return [edge in wanted or (type(edge) is tuple and edge[0] in useful) for edge in edges]

    def send(edge: Edge, grad: Tensor | Partial) -> None:
        if type(edge) is not tuple:
            found[edge] = _add([found.pop(edge, None)], grad, edge._layout)
            return
        node, slot = edge
        grads = pending.get(node)
        if grads is None:
            grads = pending[node] = [None] * len(node.results)
            heappush(latest_first, (-node.sequence, node))
        box, grads[slot] = [grads[slot]], None
        grads[slot] = _add(box, grad, node.results[slot])

    def visit(node: Node, grads: list[Tensor]) -> None:
        if node.hooks or node.retained or wanted:
            for slot in range(len(grads)):
                if grads[slot] is not None:
                    grads[slot] = _arrive(node, slot, grads[slot])
                    if (node, slot) in wanted:
                        found[node, slot] = grads[slot]
        if useful is None or node in useful:
            edges = node.edges
            needed = needed_among(edges)
            results = node.differentiate(grads, needed)
            if detects_anomalies:
                _refuse_nan(node, results)
            for number, result in enumerate(results):
                if result is not None and needed[number]:
                    send(edges[number], result)
            if not keep_graph:
                node.free()

    for edge, seed in seeds:
        if needed_among([edge])[0]:
            send(edge, seed)
    while latest_first:
        _, node = heappop(latest_first)
        visit(node, pending.pop(node))
    for edge in found:
        if type(edge) is not tuple and edge._hooks:
            found[edge] = _run_hooks(edge._hooks, found[edge])
    return found


def _refuse_nan(node: Node, results: Sequence[Tensor]) -> None:
    for number, result in enumerate(results):
        values = result.values if type(result) is Partial else result
        if values is not None and values.isnan().any():
            raise RuntimeError(
                f"Function '{node.name()}' returned nan values in its {number}th output."
            )


def _arrive(node: Node, slot: int, grad: Tensor) -> Tensor:
    """Show a result's complete gradient to its hooks, and to the tensor if it retains it."""
    if node.hooks and slot in node.hooks:
        grad = _run_hooks(node.hooks[slot], grad)
    tensor = node.retained[slot]() if node.retained and slot in node.retained else None
    if tensor is not None:
        tensor._grad = grad.clone() if tensor._grad is None else tensor._grad + grad
    return grad


def _run_hooks(hooks: Hooks, grad: Tensor) -> Tensor:
    for hook in list(hooks.values()):
        replacement: Any = hook(grad)
        if replacement is not None:
            if not isinstance(replacement, Array):
                raise TypeError(f"a hook returned a {type(replacement).__name__}, not a tensor")
            if (replacement._layout.shape, replacement._layout.dtype) != (grad.shape, grad.dtype):
                raise RuntimeError("a hook has changed the size or the type of a gradient")
            grad = replacement
    return grad


def _add(box: list[Tensor], grad: Tensor, layout: Layout) -> Tensor:
    """The gradient so far, which is in the box or else None, plus a further one or a Partial."""
    if type(grad) is not Partial:
        if grad._layout is not layout:
            grad = _conform(grad, layout)
        return grad if box[0] is None else box[0] + grad
    if box[0] is None:
        box[0] = grad.values._filled(layout.packed(), 0)
    elif not (is_unshared(box) and box[0]._layout.is_dense):
        box[0] = box[0].clone()
    grad.add_to(box[0], grad.values)
    return box[0]


def _conform(grad: Tensor, layout: Layout) -> Tensor:
    """Undo the broadcasting, promotion and change of device that an input went through."""
    actual = grad._layout
    if actual.shape != layout.shape:
        grad = grad.sum_to_size(layout.shape)
    if actual.dtype is not layout.dtype or actual.device is not layout.device:
        grad = grad.to(layout.device, layout.dtype)
    return grad


def _accumulate_all(found: dict[Edge, Tensor]) -> None:
    for leaf in [edge for edge in found if type(edge) is not tuple]:
        _accumulate(leaf, [found.pop(leaf)])
        for hook in list((leaf._accumulate_hooks or {}).values()):
            hook(leaf)


def _accumulate(leaf: Tensor, box: list[Tensor]) -> None:
    """Add a gradient to `leaf.grad`. It comes in a box so that its references can be counted."""
    if not leaf._requires_grad:
        return
    if leaf._grad is not None:
        leaf._grad = leaf._grad + box[0] if is_grad_enabled() else leaf._grad.add_(box[0])
        return
    if is_unshared(box) and box[0]._layout is leaf._layout and not box[0]._tracked:
        leaf._grad = box[0]
    else:
        leaf._grad = leaf._new(leaf._layout.packed()).copy_(box[0])
