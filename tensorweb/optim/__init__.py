"""Optimisers, most of which update a parameter in one kernel, and schedules for their rates."""

from tensorweb.core.names import offer

__getattr__ = offer(
    globals(),
    {
        "adam": "Adam Adamax AdamW NAdam RAdam",
        "algorithms": "SGD Adadelta Adagrad RMSprop",
        "lbfgs": "LBFGS",
        "lr_scheduler": "",
        "optimizer": "Optimizer",
        "swa_utils": "",
    },
)
