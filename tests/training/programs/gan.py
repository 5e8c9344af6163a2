"""A convolutional GAN with two optimisers, and weights that are clipped through `.data`."""

import torch
from torch import nn


def batch(random):
    return random.rand(6, 1, 8, 8).astype("float32"), random.randn(6, 5, 1, 1).astype("float32")


def setup(device):
    generator = nn.Sequential(
        nn.ConvTranspose2d(5, 8, 4, bias=False),
        nn.BatchNorm2d(8),
        nn.ReLU(True),
        nn.ConvTranspose2d(8, 1, 4, 2, 1),
        nn.Tanh(),
    ).to(device)
    critic = nn.Sequential(
        nn.Conv2d(1, 8, 4, 2, 1), nn.LeakyReLU(0.2, inplace=True), nn.Conv2d(8, 1, 4)
    ).to(device)
    criterion = nn.BCEWithLogitsLoss()
    g_optimizer = torch.optim.Adam(generator.parameters(), lr=2e-3, betas=(0.5, 0.999))
    c_optimizer = torch.optim.Adam(critic.parameters(), lr=2e-3, betas=(0.5, 0.999))

    def step(real, noise):
        critic.zero_grad()
        label = torch.full((len(real),), 1.0, device=device)
        real_loss = criterion(critic(real).view(-1), label)
        real_loss.backward()
        fake = generator(noise)
        fake_loss = criterion(critic(fake.detach()).view(-1), label.fill_(0))
        fake_loss.backward()
        c_optimizer.step()
        for parameter in critic.parameters():
            parameter.data.clamp_(-0.2, 0.2)

        generator.zero_grad()
        loss = criterion(critic(fake).view(-1), label.fill_(1))
        loss.backward()
        g_optimizer.step()
        return loss + real_loss + fake_loss

    return nn.ModuleList([generator, critic]), step
