"""Optimisers, each of which updates a parameter in one kernel, and schedules for their rates."""

from tensorweb.core.names import nothing_more
from tensorweb.optim import lr_scheduler
from tensorweb.optim.algorithms import SGD, Adadelta, Adagrad, Adam, Adamax, AdamW, RMSprop
from tensorweb.optim.optimizer import Optimizer

__getattr__ = nothing_more(__name__)
