"""Small PyTorch networks of the kinds that people export, with random weights."""

from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional as F


def conv_norm(inputs, outputs, size, stride=1, groups=1, activation=None):
    layers = [nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)]
    layers += [nn.BatchNorm2d(outputs)] + ([activation()] if activation else [])
    return nn.Sequential(*layers)


class Residual(nn.Module):
    def __init__(self, body, shortcut=None, after=None):
        super().__init__()
        self.body = body
        self.shortcut = shortcut or nn.Identity()
        self.after = after or nn.Identity()

    def forward(self, x):
        return self.after(self.body(x) + self.shortcut(x))


class Classifier(nn.Module):
    def __init__(self, features, width):
        super().__init__()
        self.features = nn.Sequential(*features)
        self.classifier = nn.Linear(width, 1000)

    def forward(self, image):
        return self.classifier(F.adaptive_avg_pool2d(self.features(image), 1).flatten(1))


def resnet18():
    layers, width = [conv_norm(3, 64, 7, 2, activation=nn.ReLU), nn.MaxPool2d(3, 2, 1)], 64
    for outputs in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = outputs // width
        first = conv_norm(width, outputs, 3, stride, activation=nn.ReLU)
        shortcut = conv_norm(width, outputs, 1, stride) if stride > 1 else None
        layers.append(Residual(first + conv_norm(outputs, outputs, 3), shortcut, nn.ReLU()))
        width = outputs
    return Classifier(layers, width)


def mobilenet_v2():
    layers, width = [conv_norm(3, 32, 3, 2, activation=nn.ReLU6)], 32
    stages = [(16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
    for outputs, count, first_stride in stages:
        for stride in [first_stride] + [1] * (count - 1):
            inner = width * (1 if outputs == 16 else 6)
            block = conv_norm(inner, inner, 3, stride, inner, nn.ReLU6) + conv_norm(
                inner, outputs, 1
            )
            if inner != width:
                block = conv_norm(width, inner, 1, activation=nn.ReLU6) + block
            layers.append(Residual(block) if width == outputs else block)
            width = outputs
    return Classifier([*layers, conv_norm(width, 1280, 1, activation=nn.ReLU6)], 1280)


class Block(nn.Module):
    """A pre-norm transformer layer, which may extend a cache of keys and values."""

    def __init__(self, width, heads, approximate="none"):
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(width)
        self.project = nn.Linear(width, 3 * width)
        self.merge = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 4 * width),
            nn.GELU(approximate),
            nn.Linear(4 * width, width),
        )

    def forward(self, x, past=None, mask=None):
        batch, length, width = x.shape
        parts = self.project(self.norm(x)).reshape(
            batch, length, 3, self.heads, width // self.heads
        )
        query, key, value = parts.permute(2, 0, 3, 1, 4).unbind(0)
        if past is not None:
            key, value = torch.cat([past[0], key], 2), torch.cat([past[1], value], 2)
        mixed = F.scaled_dot_product_attention(query, key, value, mask)
        x = x + self.merge(mixed.transpose(1, 2).reshape(batch, length, width))
        return x + self.mlp(x), key, value


class VisionTransformer(nn.Module):
    def __init__(self, width=192, heads=3, depth=3):
        super().__init__()
        self.patches = nn.Conv2d(3, width, 16, 16)
        self.token = nn.Parameter(torch.randn(1, 1, width))
        self.places = nn.Parameter(torch.randn(1, 65, width))
        self.blocks = nn.ModuleList(Block(width, heads) for _ in range(depth))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 10))

    def forward(self, image):
        x = self.patches(image).flatten(2).transpose(1, 2)
        x = torch.cat([self.token.expand(x.shape[0], -1, -1), x], 1) + self.places
        for block in self.blocks:
            x = block(x)[0]
        return self.head(x[:, 0])


class Decoder(nn.Module):
    def __init__(self, width=128, heads=4, words=1000):
        super().__init__()
        self.words = nn.Embedding(words, width)
        self.places = nn.Embedding(256, width)
        self.blocks = nn.ModuleList(Block(width, heads, "tanh") for _ in range(2))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, words, bias=False))

    def forward(self, tokens, key0, value0, key1, value1):
        total = key0.shape[2] + tokens.shape[1]
        places = torch.arange(key0.shape[2], total)
        mask = torch.arange(total) <= places[:, None]
        x, present = self.words(tokens) + self.places(places), []
        for block, past in zip(self.blocks, [(key0, value0), (key1, value1)]):
            x, *cache = block(x, past, mask)
            present += cache
        return self.head(x), *present


class Detector(nn.Module):
    """A feature pyramid, decoded boxes, and a choice among them whose size depends on the image."""

    def __init__(self):
        super().__init__()
        widths = (3, 16, 32, 64, 128)
        self.stages = nn.ModuleList(
            conv_norm(a, b, 3, 2, activation=nn.SiLU) + conv_norm(b, b, 3, activation=nn.LeakyReLU)
            for a, b in pairwise(widths)
        )
        self.head = conv_norm(192, 64, 3, activation=nn.Hardswish).append(nn.Conv2d(64, 9, 1))

    def forward(self, image):
        levels = [image]
        for stage in self.stages:
            levels.append(stage(levels[-1]))
        coarse = F.interpolate(F.max_pool2d(levels[4], 5, 1, 2), scale_factor=2.0)
        raw = self.head(torch.cat([levels[3], coarse], 1))
        rows, columns = (torch.arange(size, dtype=torch.float32) for size in raw.shape[2:])
        cells = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1).reshape(-1, 2)
        shift, size, classes = raw[0].flatten(1).t().split([2, 2, 5], 1)
        centre, half = (cells + shift.sigmoid()) * 8, size.exp() * 4
        boxes = torch.cat([centre - half, centre + half], 1)
        scores, labels = classes.softmax(1).max(1)
        scores, best = scores.topk(20)
        chosen = torch.nonzero(scores > scores.mean())[:, 0]
        return boxes[best][chosen], scores[chosen], labels[best][chosen]


def style_transfer():
    def layer(inputs, outputs, size, stride=1):
        convolution = nn.Conv2d(inputs, outputs, size, stride)
        norm = nn.InstanceNorm2d(outputs, affine=True)
        return nn.Sequential(nn.ReflectionPad2d(size // 2), convolution, norm, nn.ReLU())

    return nn.Sequential(
        layer(3, 16, 9),
        layer(16, 32, 3, 2),
        layer(32, 64, 3, 2),
        *[Residual(layer(64, 64, 3) + layer(64, 64, 3)[:3]) for _ in range(2)],
        nn.Upsample(scale_factor=2.0, mode="bilinear"),
        layer(64, 32, 3),
        nn.ConvTranspose2d(32, 16, 3, 2, 1, 1),
        layer(16, 3, 9)[:2],
        nn.Tanh(),
    )


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(1000, 64)
        self.lstm = nn.LSTM(64, 128, 2, batch_first=True, bidirectional=True)
        self.head = nn.Linear(256, 12)

    def forward(self, tokens):
        states, (hidden, _) = self.lstm(self.words(tokens))
        return self.head(states).log_softmax(-1), hidden


def settled(network, example):
    """In eval mode, with norms whose weights and statistics are like a trained network's."""
    for module in network.modules():
        if isinstance(module, (nn.BatchNorm2d, nn.InstanceNorm2d, nn.LayerNorm)):
            nn.init.uniform_(module.weight, 0.5, 1.5)
            nn.init.normal_(module.bias, 0, 0.2)
    norms = [module for module in network.modules() if isinstance(module, nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = 1.0
    with torch.no_grad():
        network.train()(*example)
    for norm in norms:
        norm.momentum = 0.1
    return network.eval()
