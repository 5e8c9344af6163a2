"""Layers, losses and the Module that holds them, under PyTorch's names."""

from tensorweb.core.names import offer
from tensorweb.nn import modules

__getattr__ = offer(
    globals(),
    {
        "attention": "",
        "common_types": "",
        "functional": "",
        "init": "",
        "modules": " ".join(modules.__all__),
        "parallel": "DataParallel",
        "parameter": "Buffer Parameter UninitializedBuffer UninitializedParameter",
        "utils": "",
    },
)
