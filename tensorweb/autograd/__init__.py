"""Reverse-mode differentiation. It records and runs gradient rules, and knows no operation."""

from tensorweb.core.names import offer

__getattr__ = offer(
    globals(),
    {
        "checks": "gradcheck gradgradcheck",
        "engine": "backward grad",
        "function": "Function",
        "functional": "",
        "mode": "detect_anomaly enable_grad inference_mode no_grad set_detect_anomaly "
        "set_grad_enabled",
        "variable": "Variable",
    },
)
