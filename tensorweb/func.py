"""Transforms of functions, as in `torch.func`. They take nested tuples, lists and dicts.

`vmap` calls its function once for each item: it gives PyTorch's results, but not its speed.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tensorweb.autograd import functional
from tensorweb.autograd.engine import reaches_beyond
from tensorweb.autograd.mode import enable_grad, is_grad_enabled
from tensorweb.autograd.tape import needs_grad
from tensorweb.core.names import nothing_more
from tensorweb.ops.generator import Generator, default_generator
from tensorweb.ops.joining import stack
from tensorweb.tensor import Tensor

__getattr__ = nothing_more(__name__)

Tree = Any
Function = Callable[..., Any]
Argnums = int | tuple[int, ...]


def _map(function: Function, tree: Tree, *others: Tree) -> Tree:
    """A function of each leaf. Where another tree has a leaf, that holds for all below it."""

    def child(key: Any) -> Tree:
        rest = [other[key] if isinstance(other, (tuple, list, dict)) else other for other in others]
        return _map(function, tree[key], *rest)

    if isinstance(tree, dict):
        return {key: child(key) for key in tree}
    if isinstance(tree, (tuple, list)):
        children = [child(at) for at in range(len(tree))]
        return getattr(tree, "_make", type(tree))(children)
    return function(tree, *others)


def _leaves(tree: Tree) -> list[Any]:
    found: list[Any] = []
    _map(found.append, tree)
    return found


def _shaped_like(tree: Tree, leaves: Sequence[Any]) -> Tree:
    remaining = iter(leaves)
    return _map(lambda _: next(remaining), tree)


class _Trace:
    """A call in which the chosen arguments are tracked, whatever the caller's grad mode."""

    def __init__(
        self, call: Function, args: Sequence[Any], argnums: Argnums, has_aux: bool
    ) -> None:
        arguments, fresh, records = list(args), [], is_grad_enabled()

        def tracked(x: Tensor) -> Tensor:
            if records and needs_grad(x):
                return x.view_as(x)
            fresh.append(x.detach().requires_grad_())
            return fresh[-1]

        with enable_grad():
            numbers = (argnums,) if isinstance(argnums, int) else argnums
            for number in numbers:
                arguments[number] = _map(tracked, arguments[number])
            result = call(*arguments)
        chosen = tuple(arguments[number] for number in numbers)
        self.chosen = chosen[0] if isinstance(argnums, int) else chosen
        self.result = result[0] if has_aux else result
        self.aux = result[1] if has_aux else None
        self.inputs, self.outputs = _leaves(chosen), _leaves(self.result)
        # The results need a history only if a gradient could go on to something outside the call.
        self.keeps_graph = records and reaches_beyond(_leaves(result), fresh)

    def finished(self, tree: Tree) -> Tree:
        return tree if self.keeps_graph else _map(Tensor.detach, tree)

    def pull(self, vectors: Sequence[Any]) -> Tree:
        grads = functional.pull(self.outputs, self.inputs, vectors, self.keeps_graph)
        return _shaped_like(self.chosen, grads)

    def with_aux(self, *results: Any) -> Any:
        results = results if self.aux is None else (*results, self.finished(self.aux))
        return results if len(results) > 1 else results[0]


def grad_and_value(func: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    def transformed(*args: Any, **options: Any) -> Any:
        trace = _Trace(partial(func, **options), args, argnums, has_aux)
        if not isinstance(trace.result, Tensor) or trace.result.ndim:
            raise RuntimeError("grad() needs a function that returns a 0-d tensor: use jacrev()")
        return trace.pull([None]), trace.with_aux(trace.finished(trace.result))

    return transformed


def grad(func: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The gradient of a function that gives one number."""

    def transformed(*args: Any, **options: Any) -> Any:
        slope, value = grad_and_value(func, argnums, has_aux)(*args, **options)
        return (slope, value[1]) if has_aux else slope

    return transformed


def vjp(func: Function, *primals: Any, has_aux: bool = False) -> Any:
    """The function's value, and a function from vectors to their product with its Jacobian."""
    trace = _Trace(func, primals, tuple(range(len(primals))), has_aux)

    def pull(vectors: Tree) -> Tree:
        trace.keeps_graph |= needs_grad(*_leaves(vectors))
        return trace.pull(_leaves(vectors))

    return trace.with_aux(trace.finished(trace.result), pull)


def jvp(func: Function, primals: Tree, tangents: Tree, *, has_aux: bool = False) -> Any:
    trace = _Trace(func, primals, tuple(range(len(primals))), has_aux)
    vectors = _leaves(tangents)
    keeps_graph = trace.keeps_graph or needs_grad(*vectors)
    pushed = functional.push(trace.outputs, trace.inputs, vectors, keeps_graph)
    return trace.with_aux(trace.finished(trace.result), _shaped_like(trace.result, pushed))


def _by_columns(output: Tensor, inputs: list[Tensor], keeps_graph: bool) -> list[Tensor]:
    """A pull is linear in its vector, and its own Jacobian is the transposed one."""
    if sum(x.numel() for x in inputs) >= output.numel():
        return functional.jacobian_blocks(output, inputs, keeps_graph)
    probe = output.new_zeros(output.shape, requires_grad=True)
    blocks = []
    for pulled in functional.pull([output], inputs, [probe], True):
        (block,) = functional.jacobian_blocks(pulled, [probe], keeps_graph)
        order = *range(pulled.ndim, block.ndim), *range(pulled.ndim)
        blocks.append(block.permute(order).contiguous())
    return blocks


def _jacobian(find: Function, func: Function, argnums: Argnums, has_aux: bool) -> Function:
    def transformed(*args: Any) -> Any:
        trace = _Trace(func, args, argnums, has_aux)

        @enable_grad()
        def blocks(output: Tensor) -> Tree:
            return _shaped_like(trace.chosen, find(output, trace.inputs, trace.keeps_graph))

        return trace.with_aux(_map(blocks, trace.result))

    return transformed


def jacrev(
    func: Function, argnums: Argnums = 0, *, has_aux: bool = False, chunk_size: int | None = None
) -> Function:
    """The Jacobian, in one pass for each element of the result, which any `chunk_size` allows."""
    return _jacobian(functional.jacobian_blocks, func, argnums, has_aux)


def jacfwd(func: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The Jacobian, in one pass for each element of the arguments if those are fewer."""
    return _jacobian(_by_columns, func, argnums, has_aux)


def hessian(func: Function, argnums: Argnums = 0) -> Function:
    return jacrev(jacrev(func, argnums), argnums)


def vmap(
    func: Function,
    in_dims: Tree = 0,
    out_dims: Tree = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Function:
    """A function of batches, from one of single items. One at a time suits any `chunk_size`."""
    if randomness not in ("error", "different", "same"):
        raise RuntimeError(f"randomness must be 'error', 'different' or 'same', not {randomness!r}")

    def transformed(*args: Any, **options: Any) -> Any:
        sizes = _map(lambda x, dim: None if dim is None else x.size(dim), args, in_dims)
        counts = set(_leaves(sizes)) - {None}
        if len(counts) != 1 or 0 in counts:
            raise ValueError(f"vmap needs mapped dimensions of one size above 0, not {counts}")

        start = Generator().follow(default_generator) if randomness == "same" else None

        def item(at: int) -> Tree:
            if start is not None:
                default_generator.follow(start)
            return _map(lambda x, dim: x if dim is None else x.select(dim, at), args, in_dims)

        first, *rest = (func(*item(at), **options) for at in range(counts.pop()))
        return _map(
            lambda x, dim, *more: x if dim is None else stack([x, *more], dim),
            first,
            out_dims,
            *rest,
        )

    return transformed


def stack_module_state(models: Sequence[Any]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The parameters and the buffers of like modules, stacked for `vmap` of `functional_call`."""

    def stacked(first: Tensor, *rest: Tensor) -> Tensor:
        return stack([first, *rest]).detach().requires_grad_(first.requires_grad)

    states = [(dict(model.named_parameters()), dict(model.named_buffers())) for model in models]
    return _map(stacked, *states)


def functional_call(
    module: Any,
    parameter_and_buffer_dicts: Any,
    args: Any = (),
    kwargs: Any = None,
    *,
    strict: bool = False,
) -> Any:
    """Call a module with other tensors in the place of the named parameters and buffers."""
    given = parameter_and_buffer_dicts
    named = given if isinstance(given, dict) else {k: v for part in given for k, v in part.items()}
    own = dict(module.named_parameters(remove_duplicate=False))
    own.update(module.named_buffers(remove_duplicate=False))
    # By identity, so that tied weights stay tied.
    stand_ins = {id(tensor): named[name] for name, tensor in own.items() if name in named}
    missing = [name for name, tensor in own.items() if id(tensor) not in stand_ins]
    if strict and (missing or named.keys() - own):
        raise RuntimeError(f"Missing key(s): {missing}. Unexpected key(s): {[*named.keys() - own]}")
    tables = [table for part in module.modules() for table in (part._parameters, part._buffers)]
    places = [
        (table, name, x) for table in tables for name, x in table.items() if id(x) in stand_ins
    ]
    try:
        for table, name, tensor in places:
            table[name] = stand_ins[id(tensor)]
        return module(*(args if isinstance(args, tuple) else (args,)), **kwargs or {})
    finally:
        for table, name, tensor in places:
            table[name] = tensor
