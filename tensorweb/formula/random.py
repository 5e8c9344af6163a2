"""Counter-based random numbers: each element's are a keyed hash of its position.

The host turns a seed and a count of draws into a fresh key for each launch. So no state lives on
a device, every device draws the same bits, and elements can be computed in any order. This is
for statistics, not for secrets.
"""

from __future__ import annotations

from tensorweb.core import dtypes
from tensorweb.core.dtypes import DType
from tensorweb.formula.exponential import log
from tensorweb.formula.expression import Expr, bitcast, cast, position, sqrt
from tensorweb.formula.trigonometric import sin_pi

_MASK = 2**64 - 1


def _mix_long(state: int) -> int:
    """The output function of Steele, Lea and Flood's SplitMix64."""
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 & _MASK
    state = (state ^ state >> 27) * 0x94D049BB133111EB & _MASK
    return state ^ state >> 31


def key_for(seed: int, count: int) -> tuple[int, int]:
    """The two 32-bit words that key a generator's draw number `count`."""
    return divmod(_mix_long(_mix_long(seed) + (count + 1) * 0x9E3779B97F4A7C15 & _MASK), 2**32)


def _mix(word: Expr) -> Expr:
    """The finaliser of Appleby's MurmurHash3. No two words give the same result."""
    word = (word ^ word >> 16) * 0x85EBCA6B
    word = (word ^ word >> 13) * 0xC2B2AE35
    return word ^ word >> 16


class Stream:
    """The random values of one element. Each call of a method gives a further one.

    `first` and `second` are uint32 scalars, to be launched with the words from `key_for`.
    """

    def __init__(self, first: Expr, second: Expr) -> None:
        self._keys = first, second
        self._state = bitcast(position(), dtypes.uint32)
        self.word()  # one round alone leaves neighbours related

    def word(self) -> Expr:
        """32 bits, which differ between any two positions."""
        self._state = _mix(self._state + self._keys[0])
        self._keys = self._keys[::-1]
        return self._state

    def long_word(self) -> Expr:
        """64 bits."""
        return cast(self.word(), dtypes.uint64) << 32 | cast(self.word(), dtypes.uint64)

    def uniform(self, dtype: DType) -> Expr:
        """From [0, 1), in the compute type of a float dtype, and exact in the dtype itself."""
        if dtype is dtypes.float64:
            return cast(bitcast(self.long_word() >> 11, dtypes.int64), dtype) * 2.0**-53
        digits = 24 if dtype is dtypes.float32 else 11
        return cast(bitcast(self.word() >> 32 - digits, dtypes.int32), dtype.compute) * 2.0**-digits

    def exponential(self, dtype: DType) -> Expr:
        """With mean 1. It is never 0 or infinite."""
        below_one = 1 - 2.0 ** (-53 if dtype is dtypes.float64 else -24)
        return -log((1 - self.uniform(dtype.compute)) * below_one)

    def normal(self, dtype: DType) -> Expr:
        """With mean 0 and variance 1, by Box and Muller's method."""
        sine = sin_pi(self.uniform(dtype.compute) - 0.5)
        return sqrt(2 * self.exponential(dtype)) * sine
