"""A two-way LSTM that tags padded sequences."""

import torch
from torch import nn


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(12, 8, padding_idx=0)
        self.lstm = nn.LSTM(8, 8, num_layers=2, batch_first=True, bidirectional=True)
        self.tags = nn.Linear(16, 4)

    def forward(self, words):
        states, _ = self.lstm(self.embedding(words))
        return self.tags(states)


def batch(random):
    words = random.randint(0, 12, (4, 5), "int64")
    return words, (words % 3 + 1) * (words > 0)


def setup(device):
    model = Tagger().to(device)
    criterion = nn.CrossEntropyLoss(ignore_index=0, label_smoothing=0.1)
    optimizer = torch.optim.RMSprop(model.parameters(), lr=0.005)

    def step(words, tags):
        model.zero_grad()
        loss = criterion(model(words).permute(0, 2, 1), tags)
        loss.backward()
        optimizer.step()
        return loss

    return model, step
