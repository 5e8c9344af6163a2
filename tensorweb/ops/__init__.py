"""Operations by family. Importing a family gives Tensor its methods and lists its functions."""

from tensorweb.ops import (
    arithmetic,
    conversion,
    creation,
    indexing,
    matmul,
    reductions,
    registry,
    views,
    writes,
)
