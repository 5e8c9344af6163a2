"""The version, which the wheel's metadata and the site builder both read."""

__version__ = "0.1.0"
