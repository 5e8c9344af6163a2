"""All of a model's parameters as one vector, and back."""

from __future__ import annotations

from collections.abc import Iterable

import tensorweb as tw
from tensorweb.tensor import Tensor


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    return tw.cat([parameter.reshape(-1) for parameter in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Make the parameters views of consecutive parts of `vec`."""
    parameters = list(parameters)
    sizes = [parameter.numel() for parameter in parameters]
    for parameter, part in zip(parameters, vec.detach().narrow(0, 0, sum(sizes)).split(sizes)):
        parameter.data = part.view(parameter.shape)
