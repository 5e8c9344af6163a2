"""A new head on a partly frozen backbone, with a rate for each group and averaged weights."""

import copy

import torch
from torch import nn


def batch(random):
    images = random.randn(5, 3, 10, 10).astype("float32")
    return images, (images.mean((2, 3)) * 10).astype("float32")


def setup(device):
    backbone = nn.Sequential(
        nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1, bias=False), nn.BatchNorm2d(8), nn.ReLU6()),
        nn.Sequential(nn.Conv2d(8, 8, 3, padding=1, groups=8), nn.BatchNorm2d(8), nn.Hardswish()),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
    ).eval()
    for parameter in backbone[0].parameters():
        parameter.requires_grad = False
    model = nn.Sequential(backbone, nn.Linear(8, 3)).to(device)
    average = copy.deepcopy(model[1]).requires_grad_(False)
    groups = [{"params": backbone[1].parameters(), "lr": 0.01}, {"params": model[1].parameters()}]
    optimizer = torch.optim.SGD(groups, lr=0.1, momentum=0.9, weight_decay=1e-3)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=10)

    def step(images, targets):
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(images), targets)
        loss.backward()
        optimizer.step()
        scheduler.step()
        with torch.no_grad():
            for slow, fast in zip(average.parameters(), model[1].parameters()):
                slow.mul_(0.8).add_(fast, alpha=0.2)
            return loss + average.weight.abs().mean()

    return nn.ModuleList([model, average]), step
