"""An actor and a critic, learning from one episode at a time."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.distributions import Categorical


def batch(random):
    states = random.randn(6, 4).astype("float32")
    actions = random.randint(0, 3, 6, "int64")
    return states, actions, (actions == states[:, :3].argmax(1)).astype("float32")


def setup(device):
    model = nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 4)).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

    def step(states, actions, rewards):
        returns = torch.zeros_like(rewards)
        ahead = 0
        for t in reversed(range(len(rewards))):
            returns[t] = ahead = rewards[t] + 0.9 * ahead
        returns = (returns - returns.mean()) / (returns.std() + 1e-3)
        output = model(states)
        policy, values = Categorical(F.softmax(output[:, :3], dim=-1)), output[:, 3]
        advantage = returns - values.detach()
        loss = -(policy.log_prob(actions) * advantage).mean() - 0.01 * policy.entropy().mean()
        loss = loss + F.smooth_l1_loss(values, returns)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss

    return model, step
