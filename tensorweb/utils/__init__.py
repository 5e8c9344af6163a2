"""Loading data in batches."""

from tensorweb.utils import data
