"""Loading data in batches."""

from tensorweb.core.names import nothing_more
from tensorweb.utils import data

__getattr__ = nothing_more(__name__)
