"""The operations of neural networks as functions, by family."""

from tensorweb.core.names import in_each_rank, offer
from tensorweb.ops.padding import pad

__getattr__ = offer(
    globals(),
    {
        "activations": """celu elu elu_ gelu glu gumbel_softmax hardshrink hardsigmoid hardswish
            hardtanh hardtanh_ leaky_relu leaky_relu_ log_softmax logsigmoid mish prelu relu relu_
            relu6 rrelu selu sigmoid silu softmax softmin softplus softshrink softsign tanh
            tanhshrink threshold threshold_ celu_ rrelu_ selu_""",
        "alignment": "ctc_loss",
        "attention": "scaled_dot_product_attention",
        "classification": """binary_cross_entropy binary_cross_entropy_with_logits cross_entropy
            multilabel_soft_margin_loss nll_loss""",
        "convolutions": in_each_rank("conv", "conv_transpose"),
        "dropouts": "alpha_dropout dropout feature_alpha_dropout " + in_each_rank("dropout"),
        "embeddings": "embedding embedding_bag one_hot",
        "margins": """cosine_embedding_loss hinge_embedding_loss margin_ranking_loss
            multi_margin_loss soft_margin_loss triplet_margin_loss
            triplet_margin_with_distance_loss""",
        "multihead": "multi_head_attention_forward",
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
        "products": "bilinear cosine_similarity linear pairwise_distance pdist",
        "rearranging": "channel_shuffle fold pixel_shuffle pixel_unshuffle unfold",
        "regression": """gaussian_nll_loss huber_loss kl_div l1_loss mse_loss poisson_nll_loss
            smooth_l1_loss""",
        "resizing": "interpolate upsample",
        "warping": "affine_grid grid_sample",
    },
)
