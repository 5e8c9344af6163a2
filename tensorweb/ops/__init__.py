"""Operations by family. Importing a family gives Tensor its methods and lists its functions.

The families that all others stand on are imported here. The rest wait until one of their names is
first used, which keeps `import tensorweb` short, so a new operation in one needs its name below.
"""

from tensorweb.ops import (
    arithmetic,
    axes,
    classes,
    comparison,
    composite,
    conversion,
    creation,
    indexing,
    joining,
    masking,
    matmul,
    parts,
    queries,
    reading,
    rectifier,
    reductions,
    registry,
    views,
    writes,
)

# `name` is a function and a method, and `name(_)` also has an in-place form. `tw.name` is only a
# function, and `.name` only a method.
DEFERRED = {
    "ops.calculus": "diff tw.cumulative_trapezoid tw.gradient tw.trapezoid tw.trapz",
    "ops.counting": """bincount histc histogram unique unique_consecutive tw.bucketize
        tw.combinations tw.isin tw.searchsorted tw.unravel_index""",
    "ops.einsum": "tw.einsum",
    "ops.extremes": "amax amin aminmax argmax argmin max min",
    "ops.gathering": """gather index_add(_) index_copy(_) index_fill(_) index_reduce(_) index_select
        put(_) repeat_interleave scatter(_) scatter_add(_) scatter_reduce(_) take take_along_dim""",
    "ops.generator": "tw.get_rng_state tw.initial_seed tw.manual_seed tw.seed tw.set_rng_state",
    "ops.matrices": """diag diag_embed diagflat trace tril(_) triu(_) .fill_diagonal_ tw.block_diag
        tw.eye tw.tril_indices tw.triu_indices tw.vander""",
    "ops.memory": """.data_ptr .is_pinned .is_set_to .pin_memory .share_memory_ .storage
        .untyped_storage""",
    "ops.norms": "dist norm renorm(_) tw.cdist tw.pdist",
    "ops.padding": "tw.constant_pad_nd",
    "ops.printing": ".__repr__",
    "ops.products": """addbmm(_) addmm(_) addmv(_) addr(_) baddbmm(_) bmm cross dot ger inner kron
        mm mv outer vdot .__rmatmul__ tw.tensordot""",
    "ops.random": """.cauchy_ .exponential_ .geometric_ .log_normal_ .normal_ .random_ .uniform_
        tw.normal tw.rand tw.rand_like tw.randint tw.randint_like tw.randn tw.randn_like
        tw.randperm""",
    "ops.ranges": """tw.arange tw.bartlett_window tw.blackman_window tw.hamming_window
        tw.hann_window tw.kaiser_window tw.linspace tw.logspace tw.range""",
    "ops.reinterpreting": "._reinterpreted ._update_mirrors",
    "ops.restriding": """resize_as_ .as_strided_ .resize_ .set_ .squeeze_ .swapaxes_ .swapdims_ .t_
        .transpose_ .unsqueeze_""",
    "ops.rounding": """abs(_) absolute(_) angle ceil(_) clamp(_) clamp_max(_) clamp_min(_) clip(_)
        copysign(_) fix(_) floor(_) fmax fmin frac(_) frexp heaviside(_) maximum minimum
        nan_to_num(_) nextafter(_) round(_) sgn(_) sign(_) trunc(_) .__abs__""",
    "ops.sampling": "bernoulli(_) multinomial tw.poisson",
    "ops.scans": "cummax cummin cumprod(_) cumsum(_) logcumsumexp prod",
    "ops.softmax": "log_softmax logsumexp softmax",
    "ops.sorting": "argsort kthvalue median mode msort nanmedian nanquantile quantile sort topk",
    "ops.statistics": "corrcoef cov std var tw.std_mean tw.var_mean",
    "ops.transcendental": """acos(_) acosh(_) arccos(_) arccosh(_) arcsin(_) arcsinh(_) arctan(_)
        arctan2(_) arctanh(_) asin(_) asinh(_) atan(_) atan2(_) atanh(_) cos(_) cosh(_) deg2rad(_)
        digamma(_) erf(_) erfc(_) erfinv(_) exp(_) exp2(_) expm1(_) hypot(_) ldexp(_) lgamma(_)
        log(_) log10(_) log1p(_) log2(_) logaddexp logaddexp2 logit(_) mvlgamma(_) polygamma(_)
        rad2deg(_) rsqrt(_) sigmoid(_) sin(_) sinc(_) sinh(_) sqrt(_) tan(_) tanh(_) xlogy(_)""",
    "fft": "istft stft",
    "linalg.methods": """cholesky cholesky_inverse cholesky_solve det inverse logdet matrix_exp
        matrix_power pinverse qr slogdet svd tw.pca_lowrank tw.svd_lowrank""",
    "sparse.coo": ".to_sparse .to_sparse_coo",
}

for _module, _names in DEFERRED.items():
    registry.defer(f"tensorweb.{_module}", _names)
