"""The image models load timm's files, and give the logits that PyTorch computes from them."""

from functools import cache

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch.nn import functional as F

import tensorweb as tw
from tensorweb.host.cache import hugging_face_file

REPOSITORIES = {
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet50": "timm/resnet50.a1_in1k",
    "mobilenet_v2": "timm/mobilenetv2_100.ra_in1k",
}


class Reference:
    """The published architectures in PyTorch's functions, laid out by the file's own names."""

    def __init__(self, path):
        self.weights = load_file(path)

    def layer(self, x, conv, norm, stride=1):
        weight = self.weights[f"{conv}.weight"]
        x = F.conv2d(
            x, weight, None, stride, weight.shape[2] // 2, 1, x.shape[1] // weight.shape[1]
        )
        parts = ("running_mean", "running_var", "weight", "bias")
        return F.batch_norm(x, *[self.weights[f"{norm}.{part}"] for part in parts])

    def blocks(self, prefix, depth):
        names = [key.split(".")[:depth] for key in self.weights if key.startswith(prefix)]
        return sorted({".".join(name) + "." for name in names})

    def head(self, x, name):
        return F.linear(
            x.mean((2, 3)), self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        )

    def resnet(self, x):
        x = F.max_pool2d(self.layer(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
        for block in self.blocks("layer", 2):
            stride = 2 if block.endswith(".0.") and block != "layer1.0." else 1
            strides = (1, stride, 1) if f"{block}conv3.weight" in self.weights else (stride, 1)
            y = x
            for n, step in enumerate(strides, 1):
                y = self.layer(y if n == 1 else y.relu(), f"{block}conv{n}", f"{block}bn{n}", step)
            if f"{block}downsample.0.weight" in self.weights:
                x = self.layer(x, f"{block}downsample.0", f"{block}downsample.1", stride)
            x = (x + y).relu()
        return self.head(x, "fc")

    def mobilenet(self, x):
        x = F.relu6(self.layer(x, "conv_stem", "bn1", 2))
        for block in self.blocks("blocks", 3):
            stride = 2 if block[-4:] in ("1.0.", "2.0.", "3.0.", "5.0.") else 1
            convs = ("dw", "pw") if block == "blocks.0.0." else ("pw", "dw", "pwl")
            y = x
            for n, conv in enumerate(convs, 1):
                step = stride if conv == "dw" else 1
                y = self.layer(
                    y if n == 1 else F.relu6(y), f"{block}conv_{conv}", f"{block}bn{n}", step
                )
            x = x + y if x.shape == y.shape else y
        return self.head(F.relu6(self.layer(x, "conv_head", "bn2")), "classifier")


@cache
def example(name, size):
    path = hugging_face_file(REPOSITORIES[name], "model.safetensors")
    image = np.random.default_rng(0).standard_normal((1, 3, *size), np.float32)
    reference = Reference(path)
    network = reference.resnet if name.startswith("resnet") else reference.mobilenet
    return path, image, network(torch.from_numpy(image)).numpy()


def classify(name, path, image, device):
    model = getattr(tw.models, name)()
    model.load_state_dict(tw.safetensors.load_file(path))
    with tw.no_grad():
        return model.to(device).eval()(tw.tensor(image, device=device))


@pytest.mark.parametrize("name", REPOSITORIES)
def test_logits_on_the_desktop(name):
    path, image, expected = example(name, (224, 224))
    np.testing.assert_allclose(classify(name, path, image, "cpu").numpy(), expected, atol=1e-3)


@pytest.mark.parametrize("name", REPOSITORIES)
def test_logits_at_an_odd_size(in_browser, device, name, full):
    path, image, expected = example(name, (225, 199) if full else (67, 45))
    actual = in_browser(classify, name, str(in_browser.mount(path)), image, device)
    np.testing.assert_allclose(actual, expected, atol=1e-3)
