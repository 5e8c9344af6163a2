"""The device and floating type that tensors get when the caller names none."""

from tensorweb.core import dtypes
from tensorweb.core.bridge import IN_PYODIDE
from tensorweb.core.devices import CPU, WASM, Device
from tensorweb.core.dtypes import DType


class Defaults:
    def __init__(self) -> None:
        self.dtype = dtypes.float32
        self.device = WASM if IN_PYODIDE else CPU
        self.outer_devices: list[Device] = []  # one for each open `with device:` block

    def dtype_of(self, kind: type) -> DType:
        """The dtype that a Python number of this type stands for."""
        if issubclass(kind, bool):
            return dtypes.bool_
        if issubclass(kind, complex):
            return dtypes.COMPLEX_OF.get(self.dtype, dtypes.complex64)
        return dtypes.int64 if issubclass(kind, int) else self.dtype


defaults = Defaults()
