"""RNN, GRU and LSTM."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import tensorweb as tw
from tensorweb.nn import functional as F
from tensorweb.nn.modules.cells import next_gru_hidden, next_lstm_cell, next_lstm_hidden
from tensorweb.onnx.operators import registry
from tensorweb.onnx.operators.registry import operator
from tensorweb.ops.matmul import product
from tensorweb.tensor import Tensor

Activation = Callable[[Tensor], Tensor]
# From one time's projected input and the state, whose first part is the output, to the next state.
Cell = Callable[[Tensor, Sequence[Tensor]], Sequence[Tensor]]

# How many of the attributes' alphas and betas each activation takes, in that order.
_ACTIVATIONS = {"Relu": 0, "Tanh": 0, "Sigmoid": 0, "Softsign": 0, "Softplus": 0, "Elu": 1}
_ACTIVATIONS |= {
    "LeakyRelu": 1,
    "ThresholdedRelu": 1,
    "HardSigmoid": 2,
    "Affine": 2,
    "ScaledTanh": 2,
}
_OWN_ACTIVATIONS: dict[str, Callable[..., Tensor]] = {
    "Affine": lambda x, alpha=1.0, beta=0.0: x * alpha + beta,
    "ScaledTanh": lambda x, alpha=1.0, beta=1.0: tw.tanh(x * beta) * alpha,
}
_NAMES = {spelling: name for name in _ACTIVATIONS for spelling in (name, name.lower())}


def _activations(names: Sequence[str], alphas: Any, betas: Any) -> list[Activation]:
    waiting = {"alpha": list(alphas), "beta": list(betas)}
    functions: list[Activation] = []
    for name in map(_NAMES.__getitem__, names):
        keys = ("alpha", "beta")[: _ACTIVATIONS[name]]
        options = {key: waiting[key].pop(0) for key in keys if waiting[key]}
        function = _OWN_ACTIVATIONS.get(name) or registry.get(name).function
        functions.append(partial(function, **options))
    return functions


# A cell is made from the transposed recurrent weights. `is_usual` says that it is as in PyTorch,
# whose fused formulas it can then use.


def _rnn_cell(weight: Tensor, f: Activation, **_: Any) -> Cell:
    return lambda x, state: [f(product(state[0], weight, x))]


def _gru_cell(
    weight: Tensor,
    f: Activation,
    g: Activation,
    bias: Tensor | None,
    linear_before_reset: int,
    is_usual: bool,
    **_: Any,
) -> Cell:
    size = len(weight)

    def cell(x: Tensor, state: Sequence[Tensor]) -> list[Tensor]:
        (hidden,), (update, reset, news) = state, x.chunk(3, 1)
        if linear_before_reset:
            own_update, own_reset, recalled = product(hidden, weight, bias).chunk(3, 1)
            if is_usual:
                parts = reset, update, news, own_reset, own_update, recalled
                return [next_gru_hidden(*parts, hidden)]
            news = news + f(reset + own_reset) * recalled
        else:
            own_update, own_reset = product(hidden, weight[:, : 2 * size]).chunk(2, 1)
            news = product(f(reset + own_reset) * hidden, weight[:, 2 * size :], news)
        return [tw.lerp(g(news), hidden, f(update + own_update))]

    return cell


def lstm_cell(
    weight: Tensor,
    f: Activation,
    g: Activation,
    h: Activation,
    peepholes: Any,
    input_forget: int,
    is_usual: bool,
    multiply: Callable[..., Tensor] = product,
    **_: Any,
) -> Cell:
    peeps = None if peepholes is None else peepholes.chunk(3)

    def cell(x: Tensor, state: Sequence[Tensor]) -> list[Tensor]:
        hidden, memory = state
        enter, leave, keep, news = multiply(hidden, weight, x).chunk(4, 1)
        if is_usual:
            memory = next_lstm_cell(enter, keep, news, memory)
            return [next_lstm_hidden(leave, memory), memory]
        if peeps:
            enter, keep = enter + peeps[0] * memory, keep + peeps[2] * memory
        enter = f(enter)
        memory = (1 - enter if input_forget else f(keep)) * memory + enter * g(news)
        return [f(leave + peeps[1] * memory if peeps else leave) * h(memory), memory]

    return cell


def _unroll(
    cell: Cell, inputs: Tensor, state: Sequence[Tensor], lengths: Tensor | None, backwards: bool
) -> tuple[Tensor, ...]:
    """All outputs, then the last state. A row that has ended gives zeros, and its state rests."""
    outputs = []
    times = list(enumerate(inputs.unbind(0)))
    for time, x in reversed(times) if backwards else times:
        following = cell(x, state)
        if lengths is None:
            state = following
            outputs.append(state[0])
        else:
            active = (lengths > time)[:, None]
            state = [tw.where(active, new, old) for new, old in zip(following, state)]
            outputs.append(tw.where(active, state[0], 0))
    return tw.stack(outputs[::-1] if backwards else outputs), *state


def recurrence(make_cell: Callable[..., Cell], *defaults: str) -> Callable[..., tuple[Tensor, ...]]:
    """The operator that unrolls a kind of cell, which has these activations unless told others."""

    def recurrent(
        x: Tensor,
        w: Tensor,
        r: Tensor,
        b: Tensor | None = None,
        lengths: Tensor | None = None,
        initial_h: Tensor | None = None,
        initial_c: Tensor | None = None,
        p: Tensor | None = None,
        *,
        hidden_size: int = 0,  # the weights tell it
        direction: str = "forward",
        layout: int = 0,
        activations: Sequence[str] = (),
        activation_alpha: Sequence[float] = (),
        activation_beta: Sequence[float] = (),
        clip: float | None = None,
        input_forget: int = 0,
        linear_before_reset: int = 0,
    ) -> tuple[Tensor, ...]:
        functions = _activations(activations or defaults * 2, activation_alpha, activation_beta)
        initial = [initial_h, initial_c] if defaults == LSTM_ACTIVATIONS else [initial_h]
        if layout:
            x = x.transpose(0, 1)
            initial = [None if part is None else part.transpose(0, 1) for part in initial]
        is_usual = (
            activations in ((), defaults * len(w)) and not (clip or input_forget) and p is None
        )
        passes = []
        for way in range(len(w)):
            own = functions[way * len(defaults) :][: len(defaults)]
            if clip:
                own[:2] = [partial(_clipped, function, clip) for function in own[:2]]
            biases: Any = (None, None) if b is None else b[way].chunk(2)
            input_bias, hidden_bias = biases
            if b is not None and not linear_before_reset:
                input_bias = input_bias + hidden_bias
            cell = make_cell(
                r[way].t(),
                *own,
                bias=hidden_bias,
                is_usual=is_usual,
                peepholes=None if p is None else p[way],
                input_forget=input_forget,
                linear_before_reset=linear_before_reset,
            )
            state = [x.new_zeros(x.shape[1], r.shape[2]) if s is None else s[way] for s in initial]
            backwards = direction == "reverse" or way == 1
            passes.append(_unroll(cell, F.linear(x, w[way], input_bias), state, lengths, backwards))
        y, *last = (tw.stack(parts, -3) for parts in zip(*passes))
        return (y.movedim(2, 0), *[part.transpose(0, 1) for part in last]) if layout else (y, *last)

    return recurrent


def _clipped(activation: Activation, limit: float, x: Tensor) -> Tensor:
    return activation(x.clamp(-limit, limit))


CHOICES: dict[str, Any] = {
    "direction": ("forward", "reverse", "bidirectional"),
    "activations": _NAMES,
}
LSTM_ACTIVATIONS = "Sigmoid", "Tanh", "Tanh"

operator("RNN", **CHOICES)(recurrence(_rnn_cell, "Tanh"))
operator("GRU", **CHOICES)(recurrence(_gru_cell, "Sigmoid", "Tanh"))
operator("LSTM", **CHOICES)(recurrence(lstm_cell, *LSTM_ACTIVATIONS))
