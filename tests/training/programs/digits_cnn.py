"""A convolutional classifier with batch norm, momentum and a schedule."""

import torch
import torch.nn.functional as F
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(1, 8, 3, padding=1)
        self.norm = nn.BatchNorm2d(8)
        self.conv2 = nn.Conv2d(8, 16, 3)
        self.head = nn.Linear(64, 10)

    def forward(self, x):
        x = F.max_pool2d(F.relu(self.norm(self.conv1(x))), 2)
        x = F.relu(self.conv2(x))
        return F.log_softmax(self.head(x.view(x.size(0), -1)), dim=1)


def batch(random):
    labels = random.randint(0, 10, 16, "int64")
    images = random.rand(16, 64).astype("float32")
    images[range(16), labels * 6] += 3
    return images.reshape(16, 1, 8, 8), labels


def setup(device):
    model = Net().to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9, nesterov=True)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 3, 0.5)

    def step(images, labels):
        optimizer.zero_grad()
        loss = F.nll_loss(model(images), labels)
        loss.backward()
        optimizer.step()
        scheduler.step()
        return loss

    return model, step
