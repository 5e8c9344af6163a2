"""Comparing gradients with finite differences, which needs float64 inputs to be of use."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensorweb.autograd.engine import Tensor, Tensors, grad
from tensorweb.autograd.functional import Function, jacobian_blocks
from tensorweb.autograd.mode import enable_grad
from tensorweb.autograd.variable import Variable


class GradcheckError(RuntimeError):
    """A gradient differs from its finite differences."""


def _listed(values: Any) -> list[Any]:
    return list(values) if isinstance(values, (tuple, list)) else [values]


def _tracked(values: Sequence[Any]) -> list[Tensor]:
    return [x for x in values if isinstance(x, Variable) and x.requires_grad]


def _differences(evaluate: Function, x: Tensor, count: int, eps: float) -> Tensor:
    """The Jacobian for `x`, whose elements are moved in turn: the function may hold it already."""
    columns, moving, original = x.new_empty(x.numel(), count), x.data, x.detach().clone()
    try:
        for number, column in enumerate(columns):
            step = x.new_zeros(x.shape)
            step.view(-1)[number] = eps
            moving.copy_(original + step)
            column.copy_(evaluate().detach())
            moving.copy_(original - step)
            column -= evaluate().detach()
    finally:
        moving.copy_(original)
    return columns.t() / (2 * eps)


@enable_grad()
def gradcheck(
    func: Function,
    inputs: Tensors,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    fast_mode: bool = False,
) -> bool:
    """Whether the gradients of all inputs that require them are right. Every element is checked."""
    arguments = _listed(inputs)
    sources = _tracked(arguments)
    if not sources:
        raise ValueError("gradcheck expects at least one input tensor to require gradient")
    for slot, output in enumerate(_listed(func(*arguments))):
        if not output.dtype.is_floating_point:
            continue

        def evaluate(slot: int = slot) -> Tensor:
            return _listed(func(*arguments))[slot].reshape(-1)

        for number, (x, analytical) in enumerate(zip(sources, jacobian_blocks(output, sources))):
            numerical = _differences(evaluate, x, output.numel(), eps)
            if not analytical.view(numerical.shape).allclose(numerical, rtol, atol):
                if not raise_exception:
                    return False
                raise GradcheckError(
                    f"Jacobian mismatch for output {slot} with respect to input {number},\n"
                    f"numerical:{numerical}\nanalytical:{analytical.view(numerical.shape)}"
                )
    return True


@enable_grad()
def gradgradcheck(
    func: Function, inputs: Tensors, grad_outputs: Tensors = None, **options: Any
) -> bool:
    """`gradcheck` of the function's gradient, also with respect to the upstream gradients."""
    arguments = _listed(inputs)
    if grad_outputs is None:
        outputs = _tracked(_listed(func(*arguments)))
        grad_outputs = [y.new_empty(y.shape).uniform_(-1, 1).requires_grad_() for y in outputs]

    def gradient(*values: Any) -> list[Tensor]:
        own, upstream = values[: len(arguments)], values[len(arguments) :]
        outputs = _tracked(_listed(func(*own)))
        return list(
            grad(outputs, _tracked(own), upstream, create_graph=True, materialize_grads=True)
        )

    return gradcheck(gradient, [*arguments, *_listed(grad_outputs)], **options)
