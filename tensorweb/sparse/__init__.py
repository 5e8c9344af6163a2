"""Sparse tensors in coordinate form, built on the operations of plain tensors."""

from tensorweb.core.names import nothing_more
from tensorweb.sparse import elementwise, shapes
from tensorweb.sparse.coo import sparse_coo_tensor, to_sparse
from tensorweb.sparse.products import addmm, mm
from tensorweb.sparse.reductions import log_softmax, softmax, sum

__getattr__ = nothing_more(__name__)
