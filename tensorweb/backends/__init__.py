"""The devices: one interface, and a folder for each device that implements it."""

from types import SimpleNamespace

# This package is also `torch.backends`, where programs look for PyTorch's own.
mps = SimpleNamespace(is_available=lambda: False, is_built=lambda: False)
cudnn = SimpleNamespace(
    is_available=lambda: False, enabled=False, benchmark=False, deterministic=True
)
cuda = SimpleNamespace(is_built=lambda: False, matmul=SimpleNamespace(allow_tf32=False))
