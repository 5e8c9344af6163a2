"""The version, which the wheel's metadata and the site builder both read."""

__version__ = "0.1.0"

# This module is also `torch.version`, where programs ask what PyTorch was built for.
cuda = hip = None
