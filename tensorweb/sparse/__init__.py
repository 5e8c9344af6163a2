"""Sparse tensors in coordinate form, built on the operations of plain tensors."""

from tensorweb.core.names import nothing_more
from tensorweb.sparse import elementwise, shapes
from tensorweb.sparse.coo import DoubleTensor, FloatTensor, LongTensor, sparse_coo_tensor
from tensorweb.sparse.products import addmm, mm
from tensorweb.sparse.reductions import log_softmax, softmax, sum

__getattr__ = nothing_more(__name__)
