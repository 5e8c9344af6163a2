"""Loading a state dict into a module. Everything is checked before anything is written."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from tensorweb.autograd.mode import no_grad
from tensorweb.nn.parameter import Parameter, is_lazy
from tensorweb.tensor import Tensor

# Checkpoints that are older than batch normalisation's counter load without it.
_OPTIONAL = "num_batches_tracked"

EXTRA_STATE = "_extra_state"  # the key of what a module's own `get_extra_state` gives


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not any(self):
            return "<All keys matched successfully>"
        return f"_IncompatibleKeys(missing_keys={self[0]}, unexpected_keys={self[1]})"


def own_state(module: Any) -> dict[str, Tensor]:
    """The tensors of a module itself that belong in a state dict."""
    return {
        name: tensor
        for name, tensor in (module._parameters | module._buffers).items()
        if tensor is not None and name not in module._non_persistent_buffers_set
    }


@no_grad()
def load_state(root: Any, state: Mapping[str, Any], strict: bool, assign: bool) -> IncompatibleKeys:
    if not isinstance(state, Mapping):
        raise TypeError(f"Expected state_dict to be dict-like, got {type(state)}.")
    places: dict[str, Any] = {}
    for path, module in root.named_modules(remove_duplicate=False):
        extra = {EXTRA_STATE: None} if hasattr(type(module), "set_extra_state") else {}
        for name, tensor in (own_state(module) | extra).items():
            places[f"{path}.{name}" if path else name] = module, name, tensor
    keys = IncompatibleKeys(
        [key for key, place in places.items() if key not in state and place[1] != _OPTIONAL],
        [key for key in state if key not in places],
    )
    found: list[Any] = [(key, state[key], *place) for key, place in places.items() if key in state]
    problems = [
        f"{kind} key(s) in state_dict: " + ", ".join(f'"{key}"' for key in listed) + ". "
        for kind, listed in zip(("Missing", "Unexpected"), keys)
        if strict and listed
    ]
    problems += filter(None, [_problem(key, value, own) for key, value, _, _, own in found])
    if problems:
        title = f"Error(s) in loading state_dict for {type(root).__name__}:"
        raise RuntimeError("\n\t".join([title, *problems]))

    for _, value, module, name, own in found:
        if own is None:
            module.set_extra_state(value)
        elif assign:
            learnt = isinstance(own, Parameter)
            setattr(module, name, Parameter(value, own.requires_grad) if learnt else value)
        elif not is_lazy(value):
            if is_lazy(own):
                own.materialize(value.shape)
            own.copy_(value)
    return keys


def _problem(key: str, value: Any, own: Tensor | None) -> str | None:
    if own is None:
        return None
    if not isinstance(value, Tensor):
        return f'While copying the parameter named "{key}", expected a Tensor but got {type(value)}'
    if is_lazy(own) or own.shape == value.shape:
        return None
    return (
        f"size mismatch for {key}: copying a param with shape {value.shape} from checkpoint, "
        f"the shape in current model is {own.shape}."
    )
