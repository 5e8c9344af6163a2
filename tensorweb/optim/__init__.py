"""Optimisers, each of which updates a parameter in one kernel."""

from tensorweb.optim.algorithms import SGD, Adadelta, Adagrad, Adam, Adamax, AdamW, RMSprop
from tensorweb.optim.optimizer import Optimizer
