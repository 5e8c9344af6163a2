"""The errors that are particular to tensorweb. Others have the types that PyTorch gives them."""


class OutOfMemoryError(RuntimeError):
    """A device cannot hold a tensor. Earlier tensors keep their values."""


class DeviceError(RuntimeError):
    """A device is missing, or was lost while in use."""


class FileFormatError(ValueError):
    """A file or download is not what it should be."""
