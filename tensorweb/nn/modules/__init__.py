"""The subclasses of Module, in files that have the names of PyTorch's."""

from tensorweb.core.names import in_each_rank, offer

__getattr__ = offer(
    globals(),
    {
        "activation": """CELU ELU GELU GLU Hardshrink Hardsigmoid Hardswish Hardtanh LeakyReLU
            LogSigmoid LogSoftmax Mish PReLU RReLU ReLU ReLU6 SELU SiLU Sigmoid Softmax Softmax2d
            Softmin Softplus Softshrink Softsign Tanh Tanhshrink Threshold""",
        "batchnorm": in_each_rank("BatchNorm", "InstanceNorm"),
        "container": "ModuleDict ModuleList ParameterDict ParameterList Sequential",
        "conv": in_each_rank("Conv", "ConvTranspose"),
        "linear": "Bilinear Flatten Identity Linear Unflatten",
        "module": "Module",
        "pooling": in_each_rank(
            "AdaptiveAvgPool", "AdaptiveMaxPool", "AvgPool", "LPPool", "MaxPool", "MaxUnpool"
        ),
    },
)

__all__: list[str]
