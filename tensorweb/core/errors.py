"""The errors that are particular to tensorweb. Others have the types that PyTorch gives them."""


class OutOfMemoryError(RuntimeError):
    """A device cannot hold a tensor. Earlier tensors keep their values."""


class DeviceError(RuntimeError):
    """A device is missing, or was lost while in use."""


class OutOfBoundsError(IndexError, RuntimeError):
    """An index tensor points outside a tensor. PyTorch raises either kind, by operation."""


class FileFormatError(ValueError):
    """A file or download is not what it should be."""
