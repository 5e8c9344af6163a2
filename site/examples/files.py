"""Files that you add or write are listed below the output."""

import os

import torch

torch.save(torch.nn.Linear(4, 2).state_dict(), "layer.pt")
print(os.listdir())
print(torch.load("layer.pt"))

# micropip fetches pure Python packages from PyPI:
# import micropip
# await micropip.install("tabulate")
