"""The subclasses of Module, in files that have the names of PyTorch's."""

from tensorweb.core.names import in_each_rank, offer

__getattr__ = offer(
    globals(),
    {
        "activation": """CELU ELU GELU GLU Hardshrink Hardsigmoid Hardswish Hardtanh LeakyReLU
            LogSigmoid LogSoftmax Mish PReLU RReLU ReLU ReLU6 SELU SiLU Sigmoid Softmax Softmax2d
            Softmin Softplus Softshrink Softsign Tanh Tanhshrink Threshold""",
        "attention": "MultiheadAttention",
        "batchnorm": in_each_rank("BatchNorm", "InstanceNorm"),
        "cells": "GRUCell LSTMCell RNNCell RNNCellBase",
        "container": "ModuleDict ModuleList ParameterDict ParameterList Sequential",
        "conv": in_each_rank("Conv", "ConvTranspose"),
        "decoder": "Block FullyConnected MultiHeadSelfAttention PositionalEmbedding",
        "distance": "CosineSimilarity PairwiseDistance",
        "dropout": "AlphaDropout Dropout FeatureAlphaDropout " + in_each_rank("Dropout"),
        "lazy": "LazyLinear " + in_each_rank("LazyBatchNorm", "LazyConv", "LazyConvTranspose"),
        "linear": "Bilinear Flatten Identity Linear Unflatten",
        "loss": """BCELoss BCEWithLogitsLoss CTCLoss CosineEmbeddingLoss CrossEntropyLoss
            GaussianNLLLoss HingeEmbeddingLoss HuberLoss KLDivLoss L1Loss MSELoss MarginRankingLoss
            MultiLabelSoftMarginLoss MultiMarginLoss NLLLoss PoissonNLLLoss SmoothL1Loss
            SoftMarginLoss TripletMarginLoss TripletMarginWithDistanceLoss""",
        "module": "Module",
        "normalization": "GroupNorm LayerNorm LocalResponseNorm RMSNorm",
        "padding": in_each_rank(
            "CircularPad", "ConstantPad", "ReflectionPad", "ReplicationPad", "ZeroPad"
        ),
        "pooling": in_each_rank(
            "AdaptiveAvgPool", "AdaptiveMaxPool", "AvgPool", "LPPool", "MaxPool", "MaxUnpool"
        ),
        "rnn": "GRU LSTM RNN RNNBase",
        "sparse": "Embedding EmbeddingBag",
        "transformer": """Transformer TransformerDecoder TransformerDecoderLayer TransformerEncoder
            TransformerEncoderLayer""",
        "upsampling": """ChannelShuffle Fold PixelShuffle PixelUnshuffle Unfold Upsample
            UpsamplingBilinear2d UpsamplingNearest2d""",
        "utils": "",
    },
)

__all__: list[str]
