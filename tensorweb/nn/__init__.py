"""Layers, losses and the Module that holds them, under PyTorch's names."""

from tensorweb.nn import modules
from tensorweb.nn.names import offer

__getattr__ = offer(
    globals(),
    {
        "functional": "",
        "init": "",
        "modules": " ".join(modules.__all__),
        "parameter": "Buffer Parameter UninitializedBuffer UninitializedParameter",
        "utils": "",
    },
)
