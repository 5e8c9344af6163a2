"""Operations by family. Importing a family gives Tensor its methods and lists its functions."""

from tensorweb.ops import (
    arithmetic,
    comparison,
    conversion,
    creation,
    extremes,
    generator,
    indexing,
    matmul,
    norms,
    random,
    reductions,
    registry,
    rounding,
    scans,
    softmax,
    statistics,
    transcendental,
    views,
    writes,
)
