"""Recurrent networks over whole sequences.

Padded and packed input take one path: the steps' rows lie end to end, with a count for each step.
"""

from __future__ import annotations

from typing import Any

import tensorweb as tw
from tensorweb.nn.functional.dropouts import check_probability, dropout
from tensorweb.nn.modules.cells import Recurrent, State, plain_mode
from tensorweb.nn.utils.rnn import PackedSequence
from tensorweb.tensor import Tensor


class RNNBase(Recurrent):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        check_probability(dropout)
        if hidden_size < 1 or num_layers < 1:
            raise ValueError("hidden_size and num_layers must be greater than zero")
        if not 0 <= proj_size < (hidden_size if self.mode == "LSTM" else 1):
            raise ValueError("proj_size is only for LSTM, and has to be smaller than hidden_size")
        self.num_layers, self.batch_first, self.dropout = num_layers, batch_first, float(dropout)
        self.bidirectional, self.proj_size = bidirectional, proj_size
        for layer in range(num_layers):
            suffixes = self._suffixes(layer)
            inputs = self._widths()[0] * len(suffixes) if layer else input_size
            for suffix in suffixes:
                self._make_weights(suffix, inputs, device, dtype)
        self.reset_parameters()

    def _suffixes(self, layer: int) -> list[str]:
        return [f"_l{layer}", f"_l{layer}_reverse"][: 1 + bool(self.bidirectional)]

    @property
    def all_weights(self) -> list[list[Tensor]]:
        """The parameters of each layer and direction."""
        named = dict(self.named_parameters())
        ends = [end for layer in range(self.num_layers) for end in self._suffixes(layer)]
        return [[named[name] for name in named if name.endswith(end)] for end in ends]

    def flatten_parameters(self) -> None:
        """In PyTorch this lays the weights out for cuDNN. Here any layout is as good."""

    def _sweep(
        self, rows: Tensor, counts: list[int], state: State, suffix: str
    ) -> tuple[Tensor, State]:
        """One layer in one direction: its output rows, and its last state."""
        gates, step = self._prepare(rows, suffix)
        direction = -1 if suffix.endswith("reverse") else 1
        batch, outputs = counts[0], []
        for part, count in zip(gates.split(counts)[::direction], counts[::direction]):
            if count == batch:
                state = advanced = step(part, state)
            else:  # the shorter sequences have no element here, and keep their state
                advanced = step(part, [each[:count] for each in state])
                state = [tw.cat([new, old[count:]]) for new, old in zip(advanced, state)]
            outputs.append(advanced[0])
        return tw.cat(outputs[::direction]), state

    def _run(self, rows: Tensor, counts: list[int], state: State) -> tuple[Tensor, State]:
        firsts, lasts = zip(*[part.unbind() for part in state]), []
        for layer in range(self.num_layers):
            rows = dropout(rows, self.dropout, self.training and layer > 0)
            sweeps = [self._sweep(rows, counts, next(firsts), end) for end in self._suffixes(layer)]
            lasts += [last for _, last in sweeps]
            rows = tw.cat([each for each, _ in sweeps], 1) if self.bidirectional else sweeps[0][0]
        return rows, [tw.stack(parts) for parts in zip(*lasts)]

    def _run_packed(self, input: PackedSequence, hx: Any, depth: int) -> tuple[Any, State]:
        counts = input.batch_sizes.tolist()
        state = self._first_state(input.data, hx, (depth, counts[0]))
        if input.sorted_indices is not None:
            state = [part.index_select(1, input.sorted_indices) for part in state]
        rows, state = self._run(input.data, counts, state)
        if input.sorted_indices is not None:
            state = [part.index_copy(1, input.sorted_indices, part) for part in state]
        return input._replace(data=rows), state

    def forward(self, input: Any, hx: Any = None) -> tuple[Any, Any]:
        """The last layer's output at each step, and each layer's last state."""
        depth = self.num_layers * len(self._suffixes(0))
        if isinstance(input, PackedSequence):
            output, state = self._run_packed(input, hx, depth)
            return output, self._public(state)
        if input.ndim not in (2, 3):
            raise ValueError(f"Expected input to be 2D or 3D, got {input.ndim}D instead")
        flipped = self.batch_first and input.ndim == 3
        input = input.transpose(0, 1) if flipped else input
        if not len(input):
            raise RuntimeError("Expected sequence length to be larger than 0 in RNN")
        state = self._first_state(input, hx, (depth, *input.shape[1:-1]))
        if input.ndim == 2:
            output, state = self._run(input, [1] * len(input), [x.unsqueeze(1) for x in state])
            return output, self._public([part.squeeze(1) for part in state])
        rows, state = self._run(input.flatten(0, 1), [input.shape[1]] * len(input), state)
        output = rows.unflatten(0, input.shape[:2])
        return output.transpose(0, 1) if flipped else output, self._public(state)

    def extra_repr(self) -> str:
        return self._described(
            proj_size=0, num_layers=1, bias=True, batch_first=False, dropout=0, bidirectional=False
        )


class RNN(RNNBase):
    """Elman's network."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **options: Any,
    ) -> None:
        self.nonlinearity, self.mode = nonlinearity, plain_mode(nonlinearity)
        super().__init__(input_size, hidden_size, num_layers, *args, **options)


class LSTM(RNNBase):
    """Long short-term memory. Its state is the pair of hidden and cell values."""

    mode = "LSTM"


class GRU(RNNBase):
    """Gated recurrent units."""

    mode = "GRU"
