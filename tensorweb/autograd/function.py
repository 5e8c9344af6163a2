"""Operations whose gradient the user writes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any
from weakref import ref

from tensorweb.autograd.mode import no_grad
from tensorweb.autograd.tape import needs_grad, record_joint
from tensorweb.autograd.variable import Variable


class FunctionCtx:
    """What `forward` leaves for `backward`. It takes any other attribute too."""

    def __init__(self, inputs: Sequence[Any]) -> None:
        self.needs_input_grad = tuple(needs_grad(value) for value in inputs)
        self.saved_tensors: tuple[Any, ...] = ()
        self._dirty: tuple[Any, ...] = ()
        self._constant: tuple[Any, ...] = ()
        self._materialize = True

    @property
    def saved_variables(self) -> tuple[Any, ...]:
        return self.saved_tensors

    def save_for_backward(self, *tensors: Any) -> None:
        self.saved_tensors = tensors

    def mark_dirty(self, *tensors: Any) -> None:
        self._dirty = tensors

    def mark_non_differentiable(self, *tensors: Any) -> None:
        self._constant = tensors

    def set_materialize_grads(self, value: bool) -> None:
        self._materialize = value


def _is_among(value: Any, values: Sequence[Any]) -> bool:
    return any(value is other for other in values)


def _unlink(result: Variable, inputs: Sequence[Any]) -> None:
    """A result may be a view of an input, whose history would then miss a write to the result."""
    for source in inputs:
        if isinstance(source, Variable) and vars(source).get("_storage") is result._storage:
            result._unlinked_base = ref(source if source._base is None else source._base)


class Function:
    """Subclass it with static `forward` and `backward` methods, and call `apply`."""

    forward: Callable[..., Any]
    setup_context: Callable[..., None] | None = None

    @classmethod
    def backward(cls, ctx: FunctionCtx, *grads: Any) -> Any:
        return cls.vjp(ctx, *grads)

    @classmethod
    def vjp(cls, ctx: FunctionCtx, *grads: Any) -> Any:
        raise NotImplementedError(f"{cls.__name__} needs a backward or vjp method to go backward")

    @classmethod
    def apply(cls, *inputs: Any, **options: Any) -> Any:
        if options or cls.setup_context is not None:
            inputs, options = cls._by_place(inputs, options)
        ctx = FunctionCtx(inputs)
        with no_grad():
            if cls.setup_context is None:
                output = cls.forward(ctx, *inputs, **options)
            else:
                output = cls.forward(*inputs, **options)
                cls.setup_context(ctx, inputs, output)
        if not any(ctx.needs_input_grad):
            return output

        # The history goes on new tensors: what forward returned may be an input, or be kept on ctx.
        returned = output if isinstance(output, tuple) else (output,)
        results = [value.detach() if isinstance(value, Variable) else value for value in returned]
        renamed = {
            id(value): result
            for value, result in zip(returned, results, strict=True)
            if _is_among(value, ctx._dirty) or not _is_among(value, inputs)
        }
        saved = [renamed.get(id(tensor), tensor) for tensor in ctx.saved_tensors]
        backward = cls._backward_of(ctx, results, len(inputs))
        record_joint(f"{cls.__name__}Backward", results, inputs, backward, saved)
        for slot, value in enumerate(returned):
            if _is_among(value, ctx._constant):
                results[slot] = value.detach()
            elif _is_among(value, ctx._dirty):
                value._check_writable()
                results[slot] = value._adopt(results[slot])
            elif isinstance(value, Variable):
                _unlink(results[slot], inputs)
        ctx.saved_tensors = ctx._dirty = ctx._constant = ()
        return tuple(results) if isinstance(output, tuple) else results[0]

    @classmethod
    def _by_place(cls, inputs: Any, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """Arguments given by name, and defaults, are inputs like any other."""
        from inspect import signature  # slow to import

        context = [None] if cls.setup_context is None else []
        bound = signature(cls.forward).bind(*context, *inputs, **options)
        bound.apply_defaults()
        if needs_grad(*bound.kwargs.values()):
            raise TypeError(f"{cls.__name__}.backward can give no gradient to a keyword-only input")
        return bound.args[len(context) :], bound.kwargs

    @classmethod
    def _backward_of(cls, ctx: FunctionCtx, results: list[Any], count: int) -> Callable[..., Any]:
        layouts = [result._layout if isinstance(result, Variable) else None for result in results]

        def backward(grads: list[Any], needed: list[bool], *saved: Any) -> Sequence[Any]:
            if ctx._materialize:
                present = next(grad for grad in grads if grad is not None)
                grads = [
                    present._new(layout.packed()).zero_() if grad is None and layout else grad
                    for grad, layout in zip(grads, layouts, strict=True)
                ]
            ctx.saved_tensors = saved
            try:
                output = cls.backward(ctx, *grads)
            finally:
                ctx.saved_tensors = ()
            output = output if isinstance(output, tuple) else (output,)
            if len(output) < count or any(extra is not None for extra in output[count:]):
                raise RuntimeError(
                    f"function {cls.__name__}Backward returned an incorrect number of gradients "
                    f"(expected {count}, got {len(output)})"
                )
            for grad, is_needed in zip(output, needed):
                if is_needed and not (grad is None or isinstance(grad, Variable)):
                    raise RuntimeError(
                        f"function {cls.__name__}Backward returned a {type(grad).__name__}, "
                        "but a gradient must be a tensor or None"
                    )
            return output[:count]

        return backward


def once_differentiable(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a `backward` whose own gradient cannot be taken. Trying to raises an error."""

    def refuse(*_: Any) -> Sequence[Any]:
        raise RuntimeError("trying to differentiate twice a function marked @once_differentiable")

    @wraps(backward)
    def call(ctx: FunctionCtx, *grads: Any) -> Any:
        with no_grad():
            output = backward(ctx, *grads)
        returned = output if isinstance(output, tuple) else (output,)
        results = tuple(None if value is None else value.detach() for value in returned)
        record_joint("Error", results, (*grads, *ctx.saved_tensors), refuse)
        return results

    return call
