"""Loading a state dict into a module. A load that is refused leaves the module as it was."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from tensorweb.autograd.mode import no_grad
from tensorweb.nn.modules.hooks import hooks_for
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


def load_own_state(
    module: Any,
    state_dict: dict[str, Any],
    prefix: str,
    local_metadata: dict[str, Any],
    strict: bool,
    missing_keys: list[str],
    unexpected_keys: list[str],
    error_msgs: list[str],
) -> None:
    """Load one module without its children. It is `Module._load_from_state_dict`."""
    reports = missing_keys, unexpected_keys, error_msgs
    for hook in hooks_for(module, "before_load"):
        hook(module, state_dict, prefix, local_metadata, strict, *reports)
    extra = {EXTRA_STATE: None} if hasattr(type(module), "set_extra_state") else {}
    places = own_state(module) | extra
    for name, own in places.items():
        key = prefix + name
        if key not in state_dict:
            if strict and name != _OPTIONAL:
                missing_keys.append(key)
        elif problem := _problem(key, state_dict[key], own):
            error_msgs.append(problem)
        elif not local_metadata.get("is_rehearsal"):
            _write(module, name, own, state_dict[key], local_metadata)
    for key in state_dict if strict else ():
        name, dot, _ = key.removeprefix(prefix).partition(".")
        is_known = module._modules.get(name) is not None if dot else name in places
        if key.startswith(prefix) and not is_known:
            unexpected_keys.append(key)


def _write(module: Any, name: str, own: Any, value: Any, metadata: dict[str, Any]) -> None:
    if own is None:
        module.set_extra_state(value)
    elif metadata.get("assign_to_params_buffers"):
        learnt = isinstance(own, Parameter)
        setattr(module, name, Parameter(value, own.requires_grad) if learnt else value)
    elif not is_lazy(value):
        if is_lazy(own):
            own.materialize(value.shape)
        own.copy_(value)


@no_grad()
def load_state(root: Any, state: Mapping[str, Any], strict: bool, assign: bool) -> IncompatibleKeys:
    if not isinstance(state, Mapping):
        raise TypeError(f"Expected state_dict to be dict-like, got {type(state)}.")
    metadata = {"assign_to_params_buffers": assign}
    if any(map(_runs_users_code, root.modules())):
        # Such code expects to run once, and to see what was loaded, so it cannot be rehearsed.
        with _undone_on_error(root):
            return _load_tree(root, state, strict, metadata)
    _load_tree(root, state, strict, metadata | {"is_rehearsal": True})
    return _load_tree(root, state, strict, metadata)


def _runs_users_code(module: Any) -> bool:
    is_overridden = type(module)._load_from_state_dict is not load_own_state
    return is_overridden or bool(hooks_for(module, "before_load") + hooks_for(module, "after_load"))


@contextmanager
def _undone_on_error(root: Any) -> Iterator[None]:
    groups = [group for each in root.modules() for group in (each._parameters, each._buffers)]
    members = [dict(group) for group in groups]
    tensors = [x for group in groups for x in group.values() if x is not None and not is_lazy(x)]
    copies = [(tensor, tensor.clone()) for tensor in tensors]
    try:
        yield
    except BaseException:
        for group, before in zip(groups, members):
            group.update(before)
        for tensor, copy in copies:
            if tensor.shape == copy.shape:
                tensor.copy_(copy)
            else:
                tensor.data = copy
        raise


def _load_branch(
    module: Any,
    prefix: str,
    part: dict[str, Any],
    metadata: dict[str, Any],
    keys: IncompatibleKeys,
    errors: list[str],
) -> None:
    module._load_from_state_dict(part, prefix, dict(metadata), True, *keys, errors)
    by_child: dict[str, dict[str, Any]] = defaultdict(dict)
    for key, value in part.items():
        by_child[key.removeprefix(prefix).partition(".")[0]][key] = value
    for name, child in module._modules.items():
        if child is not None:
            _load_branch(child, f"{prefix}{name}.", by_child[name], metadata, keys, errors)
    for hook in hooks_for(module, "after_load"):
        hook(module, keys)


def _load_tree(
    root: Any, state: Mapping[str, Any], strict: bool, metadata: dict[str, Any]
) -> IncompatibleKeys:
    keys, errors = IncompatibleKeys([], []), list[str]()
    _load_branch(root, "", dict(state), metadata, keys, errors)
    problems = [
        f"{kind} key(s) in state_dict: " + ", ".join(f'"{key}"' for key in listed) + ". "
        for kind, listed in zip(("Missing", "Unexpected"), keys)
        if strict and listed
    ]
    if problems or errors:
        title = f"Error(s) in loading state_dict for {type(root).__name__}:"
        raise RuntimeError("\n\t".join([title, *problems, *errors]))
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
