"""The state of random numbers: a seed, and how many draws have been made from it."""

from __future__ import annotations

import os
from operator import index

import numpy as np

from tensorweb.backends import dispatch
from tensorweb.core import dtypes
from tensorweb.core.devices import CPU, Device, DeviceLike
from tensorweb.formula.random import key_for
from tensorweb.ops.launch import from_host
from tensorweb.ops.registry import publish
from tensorweb.tensor import Tensor


class Generator:
    """A source of random numbers. It serves every device, and gives the same numbers on each."""

    def __init__(self, device: DeviceLike = "cpu") -> None:
        self.device = Device(device)
        self._seed = self._count = 0

    def manual_seed(self, seed: int) -> Generator:
        seed = index(seed)
        if not -(2**63) <= seed < 2**64:
            raise ValueError(f"A seed must fit in 64 bits, and {seed} does not")
        return self._move_to(seed % 2**64, 0)

    def _move_to(self, seed: int, count: int) -> Generator:
        def move() -> tuple[()]:
            self._seed, self._count = seed, count
            return ()

        dispatch.runtime_scalars(move)  # so that a compiled program does it at each replay
        return self

    def follow(self, other: Generator) -> Generator:
        """Go to where another stands. Unlike a saved state, a compiled program can repeat this."""

        def move() -> tuple[()]:
            self._seed, self._count = other._seed, other._count
            return ()

        dispatch.runtime_scalars(move)
        return self

    def seed(self) -> int:
        """Start again from a seed that the system picks, and return it."""
        return self.manual_seed(int.from_bytes(os.urandom(8))).initial_seed()

    def initial_seed(self) -> int:
        return self._seed

    def get_state(self) -> Tensor:
        dispatch.watcher().unrepeatable("it saves the state of a random generator")
        return from_host(np.array([self._seed, self._count], "<u8").view(np.uint8), CPU)

    def set_state(self, new_state: Tensor) -> Generator:
        if new_state.dtype is not dtypes.uint8 or new_state.shape != (16,):
            raise RuntimeError(
                "The state must come from tensorweb's get_state() or get_rng_state(). "
                "PyTorch's own generator is another algorithm: call manual_seed() instead."
            )
        return self._move_to(*np.frombuffer(bytes(new_state.tolist()), "<u8").tolist())

    def _guarded_state(self) -> tuple[()]:
        """A compiled program takes new keys at each replay, and so depends on nothing here."""
        return ()

    def next_key(self) -> tuple[int, int]:
        """The key of one launch."""
        self._count += 1
        return key_for(self._seed, self._count)


default_generator = Generator()
default_generator.seed()


@publish(method=False)
def manual_seed(seed: int) -> Generator:
    return default_generator.manual_seed(int(seed))


@publish(method=False)
def seed() -> int:
    return default_generator.seed()


@publish(method=False)
def initial_seed() -> int:
    return default_generator.initial_seed()


@publish(method=False)
def get_rng_state() -> Tensor:
    return default_generator.get_state()


@publish(method=False)
def set_rng_state(new_state: Tensor) -> None:
    default_generator.set_state(new_state)
