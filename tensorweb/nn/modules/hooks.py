"""Calling a module: `forward`, and the hooks around it and around its part of backward.

The hooks around saving and loading its state are registered here too.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tensorweb.autograd.hooks import RemovableHandle
from tensorweb.autograd.tape import needs_grad, record_joint

Hook = Callable[..., Any]


class _Entry(NamedTuple):
    """A hook, and when and how it is called."""

    stage: str
    hook: Hook
    with_kwargs: bool = False
    always_call: bool = False


class Hooked:
    def __init__(self) -> None:
        # All stages share one collection, so that a call without hooks makes one test.
        self.__dict__["_module_hooks"] = {}

    _module_hooks: dict[int, Any]
    _compiled_call_impl: Callable[..., Any] | None = None

    def _missing_forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(
            f'Module [{type(self).__name__}] is missing the required "forward" function'
        )

    forward: Callable[..., Any] = _missing_forward

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._module_hooks:
            return _call_with_hooks(self, args, kwargs)
        return (self._compiled_call_impl or self.forward)(*args, **kwargs)

    def register_forward_pre_hook(
        self, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args)` before `forward`. What it returns replaces the arguments."""
        return _add(self, _Entry("input", hook, with_kwargs), prepend)

    def register_forward_hook(
        self,
        hook: Hook,
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> RemovableHandle:
        """Call `hook(module, args, output)` after `forward`. It may return another output."""
        return _add(self, _Entry("output", hook, with_kwargs, always_call), prepend)

    def register_full_backward_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(module, grad_output)` in backward. It may return other gradients."""
        return _add(self, _Entry("grad_output", hook), prepend)

    def register_full_backward_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(module, grad_input, grad_output)`. It may return another `grad_input`."""
        return _add(self, _Entry("grad_input", hook), prepend)

    # Tutorials on saliency maps still use this older name.
    register_backward_hook = register_full_backward_hook

    def register_state_dict_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(module, prefix, keep_vars)` before `state_dict`."""
        return _add(self, _Entry("before_save", hook), False)

    def register_state_dict_post_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(module, state_dict, prefix, local_metadata)`, which may edit the dict."""
        return _add(self, _Entry("after_save", hook), False)

    def register_load_state_dict_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook` with the module and the arguments of `_load_from_state_dict`."""
        return _add(self, _Entry("before_load", hook), False)

    def register_load_state_dict_post_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(module, incompatible_keys)`, which may edit the lists of keys."""
        return _add(self, _Entry("after_load", hook), False)


def hooks_for(module: Hooked, stage: str) -> list[Hook]:
    return [entry.hook for entry in _entries(module, stage)]


def _add(module: Hooked, entry: Any, prepend: bool) -> RemovableHandle:
    return RemovableHandle(module._module_hooks, entry, prepend)


def _entries(module: Hooked, stage: str) -> list[_Entry]:
    return [entry for entry in module._module_hooks.values() if entry.stage == stage]


def _call_with_hooks(module: Hooked, args: Any, kwargs: dict[str, Any]) -> Any:
    def after(entry: _Entry, output: Any) -> Any:
        result = entry.hook(module, args, *[kwargs] * entry.with_kwargs, output)
        return output if result is None else result

    watch = _BackwardWatch(module, _entries(module, "grad_output"), _entries(module, "grad_input"))
    try:
        for entry in _entries(module, "input"):
            result = entry.hook(module, args, *[kwargs] * entry.with_kwargs)
            if result is not None and entry.with_kwargs:
                args, kwargs = result
            elif result is not None:
                args = result if isinstance(result, tuple) else (result,)
        args = watch.inputs(args)
        output = (module._compiled_call_impl or module.forward)(*args, **kwargs)
    except Exception:
        for entry in _entries(module, "output"):
            if entry.always_call:
                after(entry, None)
        raise
    for entry in _entries(module, "output"):
        output = after(entry, output)
    return watch.outputs(output)


class _BackwardWatch:
    """Runs the backward hooks of one call, from nodes that its inputs and outputs pass through."""

    def __init__(self, module: Hooked, early: list[_Entry], late: list[_Entry]) -> None:
        self.module, self.early, self.late = module, early, late
        self.grad_output: tuple[Any, ...] = ()

    def inputs(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        self.count, self.reaches_inputs = len(args), needs_grad(*args)
        return _through(self._at_inputs, args) if self.late else args

    def outputs(self, output: Any) -> Any:
        if not self.early and not self.late:
            return output
        if not isinstance(output, tuple):
            return _through(self._at_outputs, (output,))[0]
        return getattr(output, "_make", tuple)(_through(self._at_outputs, output))

    def _at_outputs(self, grads: tuple[Any, ...]) -> tuple[Any, ...]:
        for entry in self.early:
            grads = entry.hook(self.module, grads) or grads
        self.grad_output = grads
        if not self.reaches_inputs:
            self._at_inputs((None,) * self.count)
        return grads

    def _at_inputs(self, grads: tuple[Any, ...]) -> tuple[Any, ...]:
        for entry in self.late:
            grads = entry.hook(self.module, grads, self.grad_output) or grads
        return grads


def _through(hook: Hook, values: Sequence[Any]) -> tuple[Any, ...]:
    """The same values, but their gradients pass through `hook` together."""
    copies = [value.clone().detach() if needs_grad(value) else None for value in values]
    record_joint(
        "BackwardHookFunctionBackward", copies, values, lambda grads, _: hook(tuple(grads))
    )
    return tuple(value if copy is None else copy for value, copy in zip(values, copies))
