"""Limited-memory BFGS. It decides by values that it reads back, so a step cannot be compiled."""

from __future__ import annotations

from collections.abc import Callable
from math import sqrt
from typing import Any, NamedTuple

from tensorweb.autograd.mode import enable_grad, no_grad
from tensorweb.ops.joining import cat
from tensorweb.optim.optimizer import Optimizer, Parameters
from tensorweb.tensor import Tensor

# The strong Wolfe conditions: the loss falls by this share of what the slope promises, and the
# slope shrinks to this share.
_DECREASE, _FLATTENING = 1e-4, 0.9


class _Point(NamedTuple):
    """What is found at some distance along the direction of search."""

    distance: float
    loss: float
    slope: float
    grad: Tensor


def _cubic_minimum(a: _Point, b: _Point, low: float, high: float) -> float:
    """Where, within bounds, the cubic with both points' losses and slopes is least."""
    a, b = sorted((a, b), key=lambda point: point.distance)
    width = b.distance - a.distance
    bend = a.slope + b.slope - 3 * (b.loss - a.loss) / width
    square = bend * bend - a.slope * b.slope
    if not square >= 0 or not (divisor := b.slope - a.slope + 2 * sqrt(square)):
        return (low + high) / 2
    return min(max(b.distance - width * (b.slope + sqrt(square) - bend) / divisor, low), high)


def _search(
    probe: Callable[[float], _Point], start: _Point, distance: float, precision: float, budget: int
) -> _Point:
    """A point that meets the strong Wolfe conditions, or the best in `budget` more probes."""

    def is_too_high(point: _Point) -> bool:
        return not point.loss <= start.loss + _DECREASE * point.distance * start.slope

    def is_flat(point: _Point) -> bool:
        return abs(point.slope) <= -_FLATTENING * start.slope

    # Go further until a good point lies between the last two.
    before, point, used = start, probe(distance), 0
    while used < budget:
        if is_too_high(point) or (used > 1 and point.loss >= before.loss):
            break
        if is_flat(point):
            return point
        if point.slope >= 0:
            break
        nearest = point.distance + 0.01 * (point.distance - before.distance)
        before, point = point, probe(_cubic_minimum(before, point, nearest, 10 * point.distance))
        used += 1
    else:
        before = start

    # Narrow that interval.
    best, other = (point, before) if point.loss < before.loss else (before, point)
    was_at_edge = False
    for _ in range(budget - used):
        low, high = sorted((best.distance, other.distance))
        if high - low <= precision:
            break
        distance, margin = _cubic_minimum(best, other, low, high), (high - low) / 10
        inside = min(max(distance, low + margin), high - margin)
        if was_at_edge or not low < distance < high:
            distance = inside
        was_at_edge = distance != inside
        point = probe(distance)
        if is_too_high(point) or point.loss >= best.loss:
            other = point
        elif is_flat(point):
            return point
        else:
            is_past = point.slope * (other.distance - best.distance) >= 0
            best, other = point, best if is_past else other
    return best


class LBFGS(Optimizer):
    """Estimates curvature from its latest steps. `step` needs a closure that computes the loss."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        if not lr >= 0:
            raise ValueError(f"Invalid learning rate: {lr}")
        if line_search_fn not in (None, "strong_wolfe"):
            raise RuntimeError("only 'strong_wolfe' is supported")
        defaults = {
            "lr": lr,
            "max_iter": max_iter,
            "max_eval": max_iter * 5 // 4 if max_eval is None else max_eval,
            "tolerance_grad": tolerance_grad,
            "tolerance_change": tolerance_change,
            "history_size": history_size,
            "line_search_fn": line_search_fn,
        }
        super().__init__(params, defaults)
        if len(self.param_groups) != 1:
            raise ValueError("LBFGS doesn't support per-parameter options (parameter groups)")

    def _place(self, values: Tensor) -> None:
        params = list(self._parameters())
        for param, part in zip(params, values.split([param.numel() for param in params])):
            param.copy_(part.view(param.shape))

    def _direction(self, state: dict[str, Any], grad: Tensor) -> Tensor:
        """Learn from the last step, then multiply `-grad` by the estimated inverse Hessian."""
        if state["n_iter"] == 1:
            state.update(old_dirs=[], old_stps=[], ro=[], H_diag=1)
            return -grad
        change, step = grad - state["prev_flat_grad"], state["d"] * state["t"]
        curvature = change.dot(step)
        if curvature > 1e-10:
            for name, value in {"old_dirs": change, "old_stps": step, "ro": 1 / curvature}.items():
                state[name] = [*state[name], value][-self.param_groups[0]["history_size"] :]
            state["H_diag"] = curvature / change.dot(change)
        history = list(zip(state["old_dirs"], state["old_stps"], state["ro"]))
        direction, shares = -grad, []
        for change, step, scale in reversed(history):
            shares.append(step.dot(direction) * scale)
            direction = direction.addcmul(change, shares[-1], value=-1)
        direction = direction * state["H_diag"]
        for change, step, scale in history:
            direction = direction.addcmul(step, shares.pop() - change.dot(direction) * scale)
        return direction

    @no_grad()
    def step(self, closure: Callable[[], Any]) -> Any:
        """Take up to `max_iter` steps, and return the loss from before them."""
        [options] = self.param_groups
        params, tolerance = options["params"], options["tolerance_change"]
        state = self.state[params[0]]
        state.setdefault("n_iter", 0)
        limit = state.setdefault("func_evals", 0) + options["max_eval"]

        def evaluate() -> tuple[Any, Tensor]:
            state["func_evals"] += 1
            with enable_grad():
                loss = closure()
            grads = [x.new_zeros(x.shape) if x.grad is None else x.grad for x in params]
            return loss, cat([grad.flatten() for grad in grads])

        def probe(distance: float) -> _Point:
            self._place(origin.add(direction, alpha=distance))
            loss, grad = evaluate()
            return _Point(distance, float(loss), float(grad.dot(direction)), grad)

        first_loss, grad = evaluate()
        loss = float(first_loss)
        for left in reversed(range(options["max_iter"])):
            if grad.abs().max() <= options["tolerance_grad"]:
                break
            state["n_iter"] += 1
            direction, distance = self._direction(state, grad), options["lr"]
            if state["n_iter"] == 1:
                distance *= min(1, 1 / float(grad.abs().sum()))
            state.update(d=direction, t=distance, prev_flat_grad=grad, prev_loss=loss)
            start = _Point(0, loss, float(grad.dot(direction)), grad)
            if start.slope > -tolerance:
                break
            origin, reach = cat([x.flatten() for x in params]), float(direction.abs().max())
            if options["line_search_fn"]:
                budget = limit - state["func_evals"]
                state["t"], loss, _, grad = _search(probe, start, distance, 1e-9 / reach, budget)
            elif left:
                _, loss, _, grad = probe(distance)
            self._place(origin.add(direction, alpha=state["t"]))
            is_stuck = abs(state["t"]) * reach <= tolerance or abs(loss - start.loss) < tolerance
            if is_stuck or state["func_evals"] >= limit:
                break
        return first_loss
