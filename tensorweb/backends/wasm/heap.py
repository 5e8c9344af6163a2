"""Who owns which bytes of the WebAssembly memory.

A freed block waits in a pool for the next request of its size, which is the quick path. Before
the memory grows for their sake, the pools go back to a heap that merges neighbouring gaps.
"""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Callable
from functools import lru_cache

from tensorweb.backends.wasm.assembler import PAGE_BYTES
from tensorweb.core import dtypes
from tensorweb.core.dtypes import DType
from tensorweb.core.errors import OutOfMemoryError
from tensorweb.core.shapes import divide_up, round_up
from tensorweb.core.storage import Storage

ALIGNMENT = 64  # of every block, and of its size: a cache line
_LEAST_GROWTH = 4 << 20
_SPARE_POOLS = 1024


def aligned(size: int) -> int:
    return round_up(size, ALIGNMENT)


class WasmStorage(Storage):
    address: int
    pool: list[int]

    def __del__(self) -> None:
        # The collector may call this in the middle of the heap's work, so it touches only a list.
        try:
            self.pool.append(self.address)
        except AttributeError:  # an interrupt came while it was being made
            return


class _Pool:
    """The blocks of one size that the heap has given out."""

    def __init__(self, nbytes: int, counted: bool) -> None:
        self.tensor_bytes = nbytes * counted
        self.block_bytes = aligned(nbytes or 1)
        self.blocks = 0
        self.free: list[int] = []


class Gaps:
    """Free ranges of addresses. Neighbours merge, and a request takes the smallest that fits.

    A gap enters the list first and leaves it last, so an interrupt at worst loses one.
    """

    def __init__(self) -> None:
        self._by_size: list[tuple[int, int]] = []  # sizes and addresses, in order
        self._size_at: dict[int, int] = {}
        self._start_of: dict[int, int] = {}  # by the address where a gap ends

    def fits(self, size: int) -> bool:
        return bool(self._by_size) and self._by_size[-1][0] >= size

    def size_before(self, end: int) -> int:
        return end - self._start_of.get(end, end)

    def take(self, size: int) -> int:
        found, address = self._by_size[bisect_left(self._by_size, (size, 0))]
        self._remove(address, found)
        if found > size:
            self.release(address + size, found - size)
        return address

    def release(self, address: int, size: int) -> None:
        if after := self._size_at.get(address + size):
            self._remove(address + size, after)
            size += after
        if before := self.size_before(address):
            self._remove(address - before, before)
            address, size = address - before, size + before
        insort(self._by_size, (size, address))
        self._size_at[address], self._start_of[address + size] = size, address

    def _remove(self, address: int, size: int) -> None:
        if address in self._size_at:
            del self._size_at[address], self._start_of[address + size]
        del self._by_size[bisect_left(self._by_size, (size, address))]


class Heap:
    """Hands out the memory from `start` to `limit`. `grow(pages)` says whether it could."""

    def __init__(self, start: int, limit: int, grow: Callable[[int], bool]) -> None:
        self.size = PAGE_BYTES
        self.limit = limit
        self._grow = grow
        self._gaps = Gaps()
        self._gaps.release(start, self._end() - start)
        self._pools: set[_Pool] = set()
        self._most_pools = _SPARE_POOLS
        self._pool_for = lru_cache(maxsize=4096)(_Pool)

    def allocator(self, dtype: DType, size: int, counted: bool = True) -> Callable[[], WasmStorage]:
        pool = self._pool_for(size * dtype.itemsize, counted)
        free, take = pool.free, self._take

        def allocate() -> WasmStorage:
            address = free.pop() if free else take(pool)
            storage = WasmStorage()
            storage.address = address
            storage.pool = free
            storage.dtype = dtype
            storage.size = size
            return storage

        return allocate

    def reserve(self, nbytes: int) -> WasmStorage:
        """A block for the back end's own use, which does not count as a tensor."""
        return self.allocator(dtypes.uint8, aligned(nbytes), counted=False)()

    def allocated_bytes(self) -> int:
        return sum(pool.tensor_bytes * (pool.blocks - len(pool.free)) for pool in self._pools)

    def _end(self) -> int:
        """The last line is left out, so that a vector load at the end of any block is safe."""
        return self.size - ALIGNMENT

    def _take(self, pool: _Pool) -> int:
        if len(self._pools) > self._most_pools:
            self._empty_pools()
        if not self._gaps.fits(pool.block_bytes):
            self._make_gap(pool.block_bytes)
        address = self._gaps.take(pool.block_bytes)
        pool.blocks += 1
        self._pools.add(pool)
        return address

    def _make_gap(self, size: int) -> None:
        pooled = sum(pool.block_bytes * len(pool.free) for pool in self._pools)
        if pooled < self.size // 4 and self._extend(size):
            return
        self._empty_pools()
        if not (self._gaps.fits(size) or self._extend(size)):
            raise OutOfMemoryError(
                f"wasm cannot allocate {size:,} bytes: tensors hold {self.allocated_bytes():,}, "
                f"and its memory is limited to {self.limit:,} bytes, or less if the browser is "
                "short of memory. Free tensors, or work in parts."
            )

    def _extend(self, size: int) -> bool:
        """Grow the memory until its last gap has this size, and further if possible."""
        end = self._end()
        missing = size - self._gaps.size_before(end)
        for growth in (max(missing, self.size // 8, _LEAST_GROWTH), missing):
            pages = divide_up(growth, PAGE_BYTES)
            if self.size + pages * PAGE_BYTES <= self.limit and self._grow(pages):
                self.size += pages * PAGE_BYTES
                self._gaps.release(end, pages * PAGE_BYTES)
                return True
        return False

    def _empty_pools(self) -> None:
        for pool in self._pools:
            while pool.free:
                pool.blocks -= 1
                self._gaps.release(pool.free.pop(), pool.block_bytes)
        self._pools = {pool for pool in self._pools if pool.blocks}
        self._most_pools = 2 * len(self._pools) + _SPARE_POOLS
