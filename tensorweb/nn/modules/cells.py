"""One step of each kind of recurrent network, and the modules that take single steps."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tensorweb.formula.exponential import sigmoid, tanh
from tensorweb.formula.expression import Expr
from tensorweb.nn import init
from tensorweb.nn.functional.products import linear
from tensorweb.nn.modules.module import Module
from tensorweb.nn.modules.utils import unusual
from tensorweb.nn.parameter import new_parameter
from tensorweb.ops.matmul import product
from tensorweb.ops.pointwise import Pointwise
from tensorweb.tensor import Tensor

# The hidden values, and for an LSTM also the cell's.
State = Sequence[Tensor]


def _next_gru(*parts: Expr) -> Expr:
    (reset, keep, fresh), (own_reset, own_keep, own_fresh), hidden = parts[:3], parts[3:6], parts[6]
    candidate = tanh(fresh + sigmoid(reset + own_reset) * own_fresh)
    return candidate + sigmoid(keep + own_keep) * (hidden - candidate)


next_gru_hidden = Pointwise("GruCell", _next_gru)
next_lstm_cell = Pointwise(
    "LstmCell",
    lambda admit, keep, fresh, cell: sigmoid(keep) * cell + sigmoid(admit) * tanh(fresh),
)
next_lstm_hidden = Pointwise("LstmCell", lambda show, cell: sigmoid(show) * tanh(cell))


def _lstm_step(gates: Tensor, state: State, recurrent: Tensor, bias: None) -> State:
    admit, keep, fresh, show = product(state[0], recurrent, gates).chunk(4, 1)
    cell = next_lstm_cell(admit, keep, fresh, state[1])
    return next_lstm_hidden(show, cell), cell


def _gru_step(gates: Tensor, state: State, recurrent: Tensor, bias: Tensor | None) -> State:
    return (
        next_gru_hidden(
            *gates.chunk(3, 1), *product(state[0], recurrent, bias).chunk(3, 1), state[0]
        ),
    )


def _plain_step(activation: str) -> Callable[..., State]:
    return lambda gates, state, recurrent, bias: (
        getattr(product(state[0], recurrent, gates), activation)(),
    )


# For each mode: how many gates it has, and the next state from the input's part of those gates.
_MODES: dict[str, tuple[int, Callable[..., State]]] = {
    "LSTM": (4, _lstm_step),
    "GRU": (3, _gru_step),
    "RNN_TANH": (1, _plain_step("tanh")),
    "RNN_RELU": (1, _plain_step("relu")),
}


def plain_mode(nonlinearity: str) -> str:
    if nonlinearity not in ("tanh", "relu"):
        raise ValueError(f"Unknown nonlinearity '{nonlinearity}'. Select from 'tanh' or 'relu'.")
    return f"RNN_{nonlinearity.upper()}"


class Recurrent(Module):
    """What cells and whole networks share. The names of one set of weights end in one suffix."""

    mode: str
    proj_size = 0

    def __init__(self, input_size: int, hidden_size: int, bias: bool) -> None:
        super().__init__()
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias

    def _make_weights(self, suffix: str, inputs: int, device: Any, dtype: Any) -> None:
        rows = _MODES[self.mode][0] * self.hidden_size
        shapes: dict[str, Any] = {
            "weight_ih": (rows, inputs),
            "weight_hh": (rows, self._widths()[0]),
        }
        shapes |= dict.fromkeys(("bias_ih", "bias_hh"), (rows,) if self.bias else None)
        if self.proj_size:
            shapes["weight_hr"] = (self.proj_size, self.hidden_size)
        for name, shape in shapes.items():
            parameter = shape and new_parameter(*shape, device=device, dtype=dtype)
            self.register_parameter(name + suffix, parameter)

    def reset_parameters(self) -> None:
        bound = max(self.hidden_size, 1) ** -0.5
        for parameter in self.parameters():
            init.uniform_(parameter, -bound, bound)

    def _widths(self) -> tuple[int, ...]:
        """The last size of each part of the state."""
        hidden = self.proj_size or self.hidden_size
        return (hidden, self.hidden_size) if self.mode == "LSTM" else (hidden,)

    def _first_state(self, input: Tensor, hx: Any, leading: Sequence[int]) -> State:
        """The state that was passed in, or zeros. `leading` is its shape without the last size."""
        if input.shape[-1] != self.input_size:
            raise RuntimeError(
                "input.size(-1) must be equal to input_size. "
                f"Expected {self.input_size}, got {input.shape[-1]}"
            )
        shapes = [(*leading, width) for width in self._widths()]
        if hx is None:
            return [input.new_zeros(shape) for shape in shapes]
        state = [hx] if isinstance(hx, Tensor) else hx
        given = [tuple(part.shape) for part in state]
        if given != shapes:
            raise RuntimeError(f"Expected hidden size {shapes}, got {given}")
        return state

    def _prepare(self, input: Tensor, suffix: str) -> tuple[Tensor, Callable[..., State]]:
        """The gates' share of any number of inputs, and the step from those and a state."""
        names = "weight_ih", "weight_hh", "bias_ih", "bias_hh"
        weight, recurrent, bias, own_bias = (getattr(self, name + suffix) for name in names)
        if bias is not None and self.mode != "GRU":  # a GRU resets its own bias too
            bias, own_bias = bias + own_bias, None
        advance, recurrent = _MODES[self.mode][1], recurrent.t()
        projection = getattr(self, f"weight_hr{suffix}") if self.proj_size else None

        def step(gates: Tensor, state: State) -> State:
            state = advance(gates, state, recurrent, own_bias)
            return state if projection is None else (linear(state[0], projection), state[1])

        return linear(input, weight, bias), step

    def _public(self, state: State) -> Any:
        return tuple(state) if self.mode == "LSTM" else state[0]

    def _described(self, **usual: Any) -> str:
        return f"{self.input_size}, {self.hidden_size}{unusual(vars(self), **usual)}"


class RNNCellBase(Recurrent):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        self._make_weights("", input_size, device, dtype)
        self.reset_parameters()

    def forward(self, input: Tensor, hx: Any = None) -> Any:
        if input.ndim not in (1, 2):
            raise ValueError(f"Expected input to be 1D or 2D, got {input.ndim}D instead")
        state = self._first_state(input, hx, input.shape[:-1])
        gates, step = self._prepare(input, "")
        if input.ndim == 2:
            return self._public(step(gates, state))
        state = step(gates.unsqueeze(0), [part.unsqueeze(0) for part in state])
        return self._public([part.squeeze(0) for part in state])

    def extra_repr(self) -> str:
        return self._described(bias=True, nonlinearity="tanh")


class RNNCell(RNNCellBase):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self.nonlinearity, self.mode = nonlinearity, plain_mode(nonlinearity)
        super().__init__(input_size, hidden_size, bias, device, dtype)


class LSTMCell(RNNCellBase):
    mode = "LSTM"


class GRUCell(RNNCellBase):
    mode = "GRU"
