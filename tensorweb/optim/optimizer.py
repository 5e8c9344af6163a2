"""What all optimisers share: groups of parameters, their state, and saving both."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tensorweb.tensor import Tensor

Group = dict[str, Any]
Parameters = Iterable[Any]  # tensors, pairs of a name and a tensor, or groups

HOST_NUMBERS = ("step", "mu_product")  # state that stays on `cpu`, wherever its parameter is


class _Required:
    def __repr__(self) -> str:
        return "<required parameter>"


required = _Required()  # a default that each group must replace


class Optimizer:
    """The base class. A subclass passes its default options up, and defines `step`."""

    def __init__(self, params: Parameters, defaults: Group) -> None:
        if isinstance(params, Tensor):
            raise TypeError(
                "params argument given to the optimizer should be an iterable of Tensors or "
                "dicts, but got a Tensor"
            )
        listed = list(params)
        if not listed:
            raise ValueError("optimizer got an empty parameter list")
        self.defaults = defaults
        self.state: defaultdict[Tensor, dict[str, Any]] = defaultdict(dict)
        self.param_groups: list[Group] = []
        for group in listed if isinstance(listed[0], dict) else [{"params": listed}]:
            self.add_param_group(group)

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__} ("]
        for number, group in enumerate(self.param_groups):
            lines.append("\n" * bool(number) + f"Parameter Group {number}")
            lines += [f"    {key}: {group[key]}" for key in sorted(group) if key != "params"]
        return "\n".join([*lines, ")"])

    def _parameters(self) -> Iterator[Tensor]:
        for group in self.param_groups:
            yield from group["params"]

    def add_param_group(self, param_group: Group) -> None:
        params = param_group["params"]
        if isinstance(params, set):
            raise TypeError("optimizer parameters need an order, which a set lacks: use a list")
        params = [params] if isinstance(params, Tensor) else list(params)
        if params and isinstance(params[0], tuple):
            param_group["param_names"] = [name for name, _ in params]
            params = [param for _, param in params]
        for param in params:
            if not isinstance(param, Tensor):
                raise TypeError(f"optimizer can only optimize Tensors, not {type(param).__name__}")
            if not param.is_leaf:
                raise ValueError("can't optimize a non-leaf Tensor")
        if not set(params).isdisjoint(self._parameters()):
            raise ValueError("some parameters appear in more than one parameter group")
        param_group["params"] = params
        for name, default in self.defaults.items():
            if param_group.setdefault(name, default) is required:
                raise ValueError(f"parameter group didn't specify the required option {name}")
        self.param_groups.append(param_group)

    def zero_grad(self, set_to_none: bool = True) -> None:
        for group in self.param_groups:
            for param in group["params"]:
                if set_to_none:
                    param._grad = None
                elif param._grad is not None:
                    param._grad.detach_().zero_()

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        raise NotImplementedError

    def state_dict(self) -> dict[str, Any]:
        """The state and the options, with each parameter named by its number."""
        numbers = {param: number for number, param in enumerate(dict.fromkeys(self._parameters()))}
        return {
            "state": {numbers.get(key, key): state for key, state in self.state.items()},
            "param_groups": [
                {**group, "params": [numbers[param] for param in group["params"]]}
                for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take over a saved state. If it does not fit, nothing changes."""
        saved = state_dict["param_groups"]
        if len(saved) != len(self.param_groups):
            raise ValueError("loaded state dict has a different number of parameter groups")
        pairs = list(zip(self.param_groups, saved, strict=True))
        if any(len(own["params"]) != len(other["params"]) for own, other in pairs):
            raise ValueError(
                "loaded state dict contains a parameter group that doesn't match the size of "
                "optimizer's group"
            )
        params = dict(zip((n for group in saved for n in group["params"]), self._parameters()))
        state: defaultdict[Any, Any] = defaultdict(dict)
        for key, value in state_dict["state"].items():
            state[params.get(key, key)] = _placed(value, params[key]) if key in params else value
        self.state = state
        self.param_groups = [own | other | {"params": own["params"]} for own, other in pairs]


def _placed(value: Any, param: Tensor, name: str = "") -> Any:
    """A copy of a parameter's state, with its tensors where the parameter is."""
    if isinstance(value, dict):
        return {key: _placed(item, param, key) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return type(value)(_placed(item, param) for item in value)
    if not isinstance(value, Tensor):
        return value
    if name in HOST_NUMBERS:
        return value.detach().to("cpu", copy=True)
    dtype = param.dtype if value.dtype.is_floating_point else None
    return value.detach().to(param.device, dtype, copy=True)
