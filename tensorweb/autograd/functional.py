"""Derivatives of whole functions: products with vectors, Jacobians and Hessians.

A function takes one tensor or several, and gives one or a tuple. The results nest the same way.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tensorweb.autograd.engine import Tensor, Tensors, grad
from tensorweb.autograd.mode import enable_grad
from tensorweb.core.names import nothing_more
from tensorweb.core.storage import Array

__getattr__ = nothing_more(__name__)

Function = Callable[..., Tensors]


def _as_tuple(values: Tensors, what: str) -> tuple[Tensor, ...]:
    listed = values if isinstance(values, tuple) else (values,)
    if not all(isinstance(value, Array) for value in listed):
        raise TypeError(f"The {what} must be either a Tensor or a tuple of Tensors")
    return listed


def _nested_as(model: Tensors, values: Sequence[Any]) -> Tensors:
    return tuple(values) if isinstance(model, tuple) else values[0]


def pull(
    outputs: Tensors, inputs: Tensors, vectors: Tensors, create_graph: bool, strict: bool = False
) -> list[Tensor]:
    """`vectors` times the Jacobian, with zeros for what does not depend on an input."""
    seeds = [(y, v) for y, v in zip(outputs, vectors, strict=True) if y.requires_grad]
    ends, vectors = [y for y, _ in seeds], [v for _, v in seeds]
    grads = grad(ends, inputs, vectors, True, create_graph, allow_unused=True)
    if strict and (len(seeds) < len(outputs) or any(each is None for each in grads)):
        raise RuntimeError("An output is independent of an input, which strict=True forbids")
    return [x.new_zeros(x.shape) if each is None else each for x, each in zip(inputs, grads)]


def push(
    outputs: Tensors, inputs: Tensors, vectors: Tensors, create_graph: bool, strict: bool = False
) -> list[Tensor]:
    """The Jacobian times `vectors`: a pull is linear, so its own gradient is this product."""
    probes = [y.new_zeros(y.shape, requires_grad=True) for y in outputs]
    return pull(pull(outputs, inputs, probes, True, strict), probes, vectors, create_graph, strict)


def jacobian_blocks(
    output: Tensor, inputs: Tensors, create_graph: bool = False, strict: bool = False
) -> list[Tensor]:
    """One output's Jacobian for each input, found a row at a time."""
    blocks = [x.new_zeros(output.numel(), *x.shape) for x in inputs]
    for number, element in enumerate(output.reshape(-1)):
        for block, row in zip(blocks, pull([element], inputs, [None], create_graph, strict)):
            block[number] = row
    return [block.view(output.shape + x.shape) for block, x in zip(blocks, inputs)]


class _Evaluation:
    """A function's results at tracked stand-ins for its inputs. Use it with grad mode on."""

    def __init__(self, func: Function, inputs: Tensors, create_graph: bool, strict: bool) -> None:
        self.create_graph, self.strict = create_graph, strict
        self.inputs = [
            x.view_as(x) if create_graph and x.requires_grad else x.detach().requires_grad_()
            for x in _as_tuple(inputs, "inputs")
        ]
        self.result = func(*self.inputs)
        self.outputs = _as_tuple(self.result, "outputs of the function")

    def value(self) -> Tensors:
        return _nested_as(
            self.result, [y if self.create_graph else y.detach() for y in self.outputs]
        )

    def pull(self, outputs: Tensors, vectors: Tensors) -> list[Tensor]:
        return pull(outputs, self.inputs, vectors, self.create_graph, self.strict)

    def push(self, outputs: Tensors, vectors: Tensors) -> list[Tensor]:
        return push(outputs, self.inputs, vectors, self.create_graph, self.strict)

    def gradient(self) -> list[Tensor]:
        """The differentiable gradient of a function that gives one number."""
        if isinstance(self.result, tuple) or self.result.numel() != 1:
            raise RuntimeError("The function should return a single Tensor with a single element")
        return pull(self.outputs, self.inputs, [None], True, self.strict)

    def blocks(self, output: Tensor) -> list[Tensor]:
        return jacobian_blocks(output, self.inputs, self.create_graph, self.strict)


def _vectors(v: Tensors, models: Sequence[Tensor]) -> tuple[Tensor, ...]:
    if v is None:
        if len(models) != 1 or models[0].numel() != 1:
            raise RuntimeError("The vector v can only be None for a single Tensor of one element")
        return (models[0].new_ones(models[0].shape),)
    vectors = _as_tuple(v, "vector v")
    shapes, wanted = ([x.shape for x in tensors] for tensors in (vectors, models))
    if shapes != wanted:
        raise RuntimeError(f"v has invalid size: it should be {wanted}, but is {shapes}")
    return vectors


@enable_grad()
def vjp(
    func: Function,
    inputs: Tensors,
    v: Tensors = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Tensors, Tensors]:
    """The function's value, and `v` times its Jacobian."""
    at = _Evaluation(func, inputs, create_graph, strict)
    return at.value(), _nested_as(inputs, at.pull(at.outputs, _vectors(v, at.outputs)))


@enable_grad()
def jvp(
    func: Function,
    inputs: Tensors,
    v: Tensors = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Tensors, Tensors]:
    """The function's value, and its Jacobian times `v`."""
    at = _Evaluation(func, inputs, create_graph, strict)
    return at.value(), _nested_as(at.result, at.push(at.outputs, _vectors(v, at.inputs)))


@enable_grad()
def vhp(
    func: Function,
    inputs: Tensors,
    v: Tensors = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Tensors, Tensors]:
    """The function's value, and `v` times its Hessian."""
    at = _Evaluation(func, inputs, create_graph, strict)
    return at.value(), _nested_as(inputs, at.pull(at.gradient(), _vectors(v, at.inputs)))


@enable_grad()
def hvp(
    func: Function,
    inputs: Tensors,
    v: Tensors = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Tensors, Tensors]:
    """The function's value, and its Hessian times `v`."""
    at = _Evaluation(func, inputs, create_graph, strict)
    return at.value(), _nested_as(inputs, at.push(at.gradient(), _vectors(v, at.inputs)))


def _check_strategy(strategy: str) -> None:
    if strategy not in ("reverse-mode", "forward-mode"):
        raise ValueError(f'Expected "forward-mode" or "reverse-mode", but got {strategy!r}')


@enable_grad()
def jacobian(
    func: Function,
    inputs: Tensors,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Tensors:
    """Every first derivative. `vectorize` and `strategy` only choose how PyTorch finds them."""
    _check_strategy(strategy)
    at = _Evaluation(func, inputs, create_graph, strict)
    return _nested_as(at.result, [_nested_as(inputs, at.blocks(y)) for y in at.outputs])


@enable_grad()
def hessian(
    func: Function,
    inputs: Tensors,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Tensors:
    """Every second derivative of a function that gives one number."""
    _check_strategy(outer_jacobian_strategy)
    at = _Evaluation(func, inputs, create_graph, strict)
    return _nested_as(inputs, [_nested_as(inputs, at.blocks(slope)) for slope in at.gradient()])
