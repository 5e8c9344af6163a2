"""The operations of neural networks as functions, by family."""

from tensorweb.core.names import in_each_rank, offer

__getattr__ = offer(
    globals(),
    {
        "activations": """celu elu elu_ gelu glu gumbel_softmax hardshrink hardsigmoid hardswish
            hardtanh hardtanh_ leaky_relu leaky_relu_ log_softmax logsigmoid mish prelu relu relu_
            relu6 rrelu selu sigmoid silu softmax softmin softplus softshrink softsign tanh
            tanhshrink threshold threshold_""",
        "convolutions": in_each_rank("conv", "conv_transpose"),
        "norms": """batch_norm group_norm instance_norm layer_norm local_response_norm normalize
            rms_norm""",
        "pools": in_each_rank(
            "adaptive_avg_pool",
            "adaptive_max_pool",
            "avg_pool",
            "lp_pool",
            "max_pool",
            "max_unpool",
        ),
        "products": "bilinear cosine_similarity linear pairwise_distance",
    },
)
