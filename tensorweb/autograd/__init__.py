"""Reverse-mode differentiation. It records and runs gradient rules, and knows no operation."""

from tensorweb.autograd.engine import backward, grad
from tensorweb.autograd.function import Function
from tensorweb.autograd.mode import enable_grad, inference_mode, no_grad, set_grad_enabled

__all__ = [
    "Function",
    "backward",
    "enable_grad",
    "grad",
    "inference_mode",
    "no_grad",
    "set_grad_enabled",
]
