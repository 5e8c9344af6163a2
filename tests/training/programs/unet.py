"""A U-Net for segmentation, on images of an odd size, with a Dice loss."""

import torch
import torch.nn.functional as F
from torch import nn


def convolution(inputs, outputs):
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.GroupNorm(2, outputs), nn.ReLU()
    )


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = convolution(3, 4)
        self.down = nn.Sequential(nn.AvgPool2d(2), convolution(4, 8))
        self.up = nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True)
        self.last = nn.Sequential(convolution(12, 4), nn.Conv2d(4, 2, 1))

    def forward(self, x):
        skip = self.first(x)
        low = self.up(self.down(skip))
        low = F.pad(low, [0, skip.size(3) - low.size(3), 0, skip.size(2) - low.size(2)])
        return self.last(torch.cat([skip, low], dim=1))


def batch(random):
    images = random.randn(2, 3, 9, 11).astype("float32")
    return images, (images[:, 0] > 0).astype("int64")


def setup(device):
    model = UNet().to(device)
    optimizer = torch.optim.Adagrad(model.parameters(), lr=0.02)

    def step(images, masks):
        logits = model(images)
        wanted = F.one_hot(masks, 2).permute(0, 3, 1, 2).float()
        shares = logits.softmax(1)
        dice = 2 * (shares * wanted).sum((2, 3)) / (shares + wanted).sum((2, 3))
        loss = F.cross_entropy(logits, masks) + 1 - dice.mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss

    return model, step
