"""A call from PyTorch's operator samples, in a form that runs under either library.

These objects are pickled into the page, so this file does not import torch.
"""

from operator import attrgetter
from typing import NamedTuple

from tests.table import flattened


class Slot(NamedTuple):
    """Stands for one of the case's input tensors."""

    number: int
    differentiable: bool


class Member(NamedTuple):
    """Stands for a member of the library, such as `float32`."""

    name: str


class Values(NamedTuple):
    """An input of the case table that is always the same."""

    array: object

    def __call__(self, random):
        return self.array


class Call(NamedTuple):
    """`form` is function, method, in place or property. `judged` names an entry of `JUDGED`."""

    name: str
    form: str
    args: tuple
    options: dict
    transposed: bool
    judged: str

    def __call__(self, torch, *tensors):
        def filled(value):
            if isinstance(value, Slot):
                tensor = tensors[value.number]
                tensor = tensor if value.differentiable else tensor.detach()
                return tensor.mT.contiguous().mT if self.transposed and tensor.ndim > 1 else tensor
            if isinstance(value, Member):
                return getattr(torch, value.name)
            return type(value)(map(filled, value)) if isinstance(value, (list, tuple)) else value

        first, *rest = filled(self.args)
        options = {name: filled(value) for name, value in self.options.items()}
        if self.form == "function":
            result = attrgetter(self.name)(torch)(first, *rest, **options)
        elif self.form == "property":
            result = getattr(first, self.name)
        elif self.form == "method":
            result = getattr(first, self.name)(*rest, **options)
        else:
            result = getattr(first.clone(), f"{self.name}_")(*rest, **options)
        if self.transposed:
            # The strides that follow from such inputs are an accident of PyTorch's own steps.
            result = [
                x.contiguous() if getattr(x, "layout", None) is torch.strided else x
                for x in flattened(result)
            ]
        return JUDGED[self.judged](result)


def pinned_singular_values(result):
    """Vectors past the number of singular values may be any basis of what is left."""
    u, s, v = result
    count = s.shape[-1]
    corner = v[..., :count, :count]  # of V or of its transpose
    return [x.detach().abs().contiguous() for x in (u[..., :count], s, corner)], u.shape, v.shape


# What is compared, for operations whose results PyTorch does not pin down.
JUDGED = {
    "whole": lambda result: result,
    "shapes": lambda result: [x.new_zeros(x.shape) for x in flattened(result)],
    "singular": pinned_singular_values,
    "magnitudes": lambda result: [x.detach().abs() for x in flattened(result)],
    # PyTorch resamples bytes in fixed point. At this scale, the tolerance is one level.
    "levels": lambda result: [x.float() / 2**14 for x in flattened(result)],
    "values": lambda result: next(flattened(result)).detach(),
}
