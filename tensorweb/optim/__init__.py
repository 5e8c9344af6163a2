"""Optimisers, most of which update a parameter in one kernel, and schedules for their rates."""

from tensorweb.core.names import offer

__getattr__ = offer(
    globals(),
    {
        "adam_variants": "NAdam RAdam",
        "algorithms": "SGD Adadelta Adagrad Adam Adamax AdamW RMSprop",
        "lbfgs": "LBFGS",
        "lr_scheduler": "",
        "optimizer": "Optimizer",
        "swa_utils": "",
    },
)
