"""MobileNetV2 (Sandler et al., 2018), with the parameter names of timm's `mobilenetv2_100`."""

from __future__ import annotations

from tensorweb import nn
from tensorweb.nn.functional.activations import relu6
from tensorweb.nn.modules.module import Module
from tensorweb.tensor import Tensor

# After the first: each stage's channels, number of blocks and stride.
_STAGES = ((24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1))
_EXPANSION = 6


def _pointwise(inputs: int, outputs: int) -> tuple[Module, Module]:
    return nn.Conv2d(inputs, outputs, 1, bias=False), nn.BatchNorm2d(outputs)


def _depthwise(channels: int, stride: int) -> tuple[Module, Module]:
    convolution = nn.Conv2d(channels, channels, 3, stride, 1, groups=channels, bias=False)
    return convolution, nn.BatchNorm2d(channels)


class DepthwiseSeparable(Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv_dw, self.bn1 = _depthwise(inputs, 1)
        self.conv_pw, self.bn2 = _pointwise(inputs, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.bn2(self.conv_pw(relu6(self.bn1(self.conv_dw(x)), inplace=True)))


class InvertedResidual(Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.has_skip = inputs == outputs and stride == 1
        self.conv_pw, self.bn1 = _pointwise(inputs, inputs * _EXPANSION)
        self.conv_dw, self.bn2 = _depthwise(inputs * _EXPANSION, stride)
        self.conv_pwl, self.bn3 = _pointwise(inputs * _EXPANSION, outputs)

    def forward(self, x: Tensor) -> Tensor:
        y = relu6(self.bn1(self.conv_pw(x)), inplace=True)
        y = relu6(self.bn2(self.conv_dw(y)), inplace=True)
        y = self.bn3(self.conv_pwl(y))
        return y.add_(x) if self.has_skip else y


class MobileNetV2(Module):
    """From normalised images `[N, 3, H, W]` to logits."""

    def __init__(self, num_classes: int = 1000) -> None:
        super().__init__()
        self.conv_stem, self.bn1 = nn.Conv2d(3, 32, 3, 2, 1, bias=False), nn.BatchNorm2d(32)
        channels = 16
        self.blocks = nn.Sequential(nn.Sequential(DepthwiseSeparable(32, channels)))
        for width, depth, stride in _STAGES:
            rest = [InvertedResidual(width, width, 1) for _ in range(depth - 1)]
            self.blocks.append(nn.Sequential(InvertedResidual(channels, width, stride), *rest))
            channels = width
        self.conv_head, self.bn2 = _pointwise(channels, 1280)
        self.classifier = nn.Linear(1280, num_classes)

    def forward_features(self, x: Tensor) -> Tensor:
        x = self.blocks(relu6(self.bn1(self.conv_stem(x)), inplace=True))
        return relu6(self.bn2(self.conv_head(x)), inplace=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.classifier(self.forward_features(x).mean((2, 3)))


def mobilenet_v2(num_classes: int = 1000) -> MobileNetV2:
    """MobileNetV2 with random weights, under timm's parameter names."""
    return MobileNetV2(num_classes)
