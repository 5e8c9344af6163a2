"""Ready-made networks. They start with random weights; the image models load timm's files."""

from tensorweb.core.names import offer

__getattr__ = offer(
    globals(),
    {
        "gpt": "GPT",
        "mobilenet": "MobileNetV2 mobilenet_v2",
        "resnet": "ResNet resnet18 resnet34 resnet50",
    },
)
