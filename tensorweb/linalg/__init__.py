"""Linear algebra. Norms and products run on the device; numpy factorises, through the host."""

from tensorweb.core.names import offer

__getattr__ = offer(
    globals(),
    {
        "host": "LinAlgError",
        "factors": "cholesky cholesky_ex eig eigh eigvals eigvalsh qr svd svdvals",
        "measures": "cond lstsq matrix_norm matrix_rank norm vector_norm",
        "products": "cross diagonal matmul matrix_exp matrix_power multi_dot vander vecdot",
        "systems": "det inv pinv slogdet solve solve_triangular",
    },
)
