"""Loading data in batches, and `checkpoint`."""

from tensorweb.core.names import nothing_more
from tensorweb.utils import checkpoint, data

__getattr__ = nothing_more(__name__)
