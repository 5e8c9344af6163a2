"""Graph convolution on a ring, by a sparse product and by passing messages along the edges."""

import torch
import torch.nn.functional as F
from torch import nn

NODES = 14


class GCN(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(5, 8)))
        self.linear = nn.Linear(8, 3)

    def forward(self, x, adjacency, edges):
        x = F.relu(torch.sparse.mm(adjacency, x @ self.weight))
        source, target = edges
        return self.linear(torch.zeros_like(x).index_add_(0, target, x[source]))


def batch(random):
    features = random.randn(NODES, 5).astype("float32")
    return features, features[:, :3].argmax(1).astype("int64")


def setup(device):
    model = GCN().to(device)
    nodes = torch.arange(NODES)
    edges = torch.stack([nodes.repeat(3), torch.cat([nodes, nodes.roll(1), nodes.roll(-1)])])
    weights = torch.full((3 * NODES,), 1 / 3)
    adjacency = torch.sparse_coo_tensor(edges, weights, (NODES, NODES), check_invariants=True)
    adjacency, edges, known = adjacency.to(device), edges.to(device), nodes[::2].to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02, weight_decay=5e-4)

    def step(features, labels):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(features, adjacency, edges)[known], labels[known])
        loss.backward()
        optimizer.step()
        return loss

    return model, step
