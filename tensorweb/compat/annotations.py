"""`torch.types`: the names with which PyTorch programs annotate their arguments."""

from tensorweb.core.devices import DeviceLike

Device = DeviceLike | None
Number = int | float | bool
