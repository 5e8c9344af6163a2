"""The module that runs launches: it cuts them into chunks, shares those among threads, and replays.

A launch is a block of 32-bit words in memory: a header, the address of each array, then the
kernel's own arguments. Its kernel is `work(block, begin, end, scratch)` in a slot of the table.

To share a launch, the calling thread offers one ticket for each chunk, and takes tickets itself
until none is left. So it waits only for chunks that a worker has begun, never for a late worker.
It takes chunks from the front and workers from the back, which keeps data in one core's cache.
"""

from __future__ import annotations

from tensorweb.backends.wasm.builder import Builder
from tensorweb.backends.wasm.values import I32, I64, U32, Operand, Value

# The header of a launch. The first four words tell a worker how to get the kernel.
SLOT, SERIAL, MODULE, MODULE_BYTES, UNITS, GRAIN, SHARED_COST = range(0, 28, 4)
HEADER_BYTES = 28

# The header of a program. Its fixes are triples (target, source, addend), which set
# `*target = *source + addend`; its steps are the addresses of launches.
FIXES, FIX_COUNT, STEPS, STEP_COUNT = range(0, 16, 4)
PROGRAM_HEADER_BYTES = 16

# Fixed addresses. Words that different threads write are in different cache lines.
STATUS, BAD_SIZE, BAD_INDEX = 64, 68, 72
SCRATCH, SCRATCH_BYTES, _EMPLOYED = 128, 132, 136
_TICKETS, _LAUNCH, _BACK = 256, 260, 264
_FINISHED = 384
_SLEEPERS = 512
RESERVED_BYTES = 1024

BAD_INDEX_FOUND, WORKER_LOST = 1, 2  # values of STATUS

_SPINS_BEFORE_SLEEP = 1 << 20  # under a millisecond, which spans the Python between launches
_SPINS_BEFORE_LOST = 1 << 32  # several seconds
_SPINS_PER_MICROSECOND = 1 << 16  # more patience for long launches: some 30 times their estimate


class _Scheduler(Builder):
    def atomic(self, op: str, address: int, *operands: Operand) -> Value:
        values = [self.value(I32, operand) for operand in (address, *operands)]
        return self.op(op, *values, result=I32, immediate=b"\2\0")

    def read(self, address: int) -> Value:
        return self.atomic("i32.atomic.load", address)

    def add(self, address: int, amount: int) -> Value:
        """Add atomically, and give the value before."""
        return self.atomic("i32.atomic.rmw.add", address, amount)

    def write(self, address: int, value: Operand) -> None:
        operands = self.value(I32, address), self.value(I32, value)
        self.emit("i32.atomic.store", *operands, immediate=b"\2\0")

    def take_ticket(self) -> Value:
        return self.add(_TICKETS, -1) > 0


def scheduler_module(shared: bool) -> bytes:
    """Exports `run(block)` and `replay(program)`, which give a status, and what workers call."""
    k = _Scheduler(shared, relaxed=False)
    install = k.imported("install", I32, I32, I32, I32)
    work = k.function(I32, I32, I32, I32)(lambda *parameters: None)  # the type of all kernels

    @k.function(I32, I32, I32)
    def run_chunk(block: Value, chunk: Value, thread: Value) -> None:
        grain = k.load(I32, block, GRAIN)
        begin = chunk * grain
        end = begin + k.min(grain, k.load(I32, block, UNITS) - begin)
        scratch = k.load(I32, SCRATCH) + thread * k.load(I32, SCRATCH_BYTES)
        work(block, begin, end, scratch, slot=k.load(I32, block, SLOT))

    @k.function(I32, I32)
    def share(block: Value, chunks: Value) -> None:
        k.store(_LAUNCH, block)
        k.store(_BACK, chunks - 1)
        k.store(_FINISHED, k.value(I32, 0))
        k.write(_TICKETS, chunks)
        with k.when(k.read(_SLEEPERS)):
            k.atomic("memory.atomic.notify", _TICKETS, -1)
        taken = k.variable(0)
        with k.loop(k.take_ticket):
            run_chunk(block, taken, 0)
            taken += 1
        cost = k.op("i64.extend_i32_u", k.load(I32, block, SHARED_COST))
        patience = k.variable(cost * _SPINS_PER_MICROSECOND + _SPINS_BEFORE_LOST)
        with k.loop(lambda: (k.read(_FINISHED) + taken).ne(chunks)):
            patience -= 1
            with k.when(patience.eq(0)):
                k.write(STATUS, WORKER_LOST)
                k.leave()

    @k.function(I32, export="run")
    def run(block: Value) -> Value:
        k.store(STATUS, k.value(I32, 0))
        chunks = (k.load(U32, block, UNITS) - 1) // k.load(U32, block, GRAIN) + 1
        with k.when(k.select(k.load(I32, _EMPLOYED), k.load(I32, block, SHARED_COST), 0)):
            share(block, chunks)
        with k.otherwise():
            # One thread works in chunks too: a call that began unoptimised stays so until it ends.
            for chunk in k.range(0, chunks):
                run_chunk(block, chunk, 0)
        return k.load(I32, STATUS)

    @k.function(I32, export="replay")
    def replay(program: Value) -> Value:
        fix = k.variable(k.load(I32, program, FIXES))
        for _ in k.range(0, k.load(I32, program, FIX_COUNT)):
            k.store(k.load(I32, fix), k.load(I32, k.load(I32, fix, 4)) + k.load(I32, fix, 8))
            fix += 12
        steps = k.load(I32, program, STEPS)
        for step in k.range(0, k.load(I32, program, STEP_COUNT)):
            status = run(k.load(I32, steps + step * 4))
            with k.when(status):
                k.leave(status)
        return k.value(I32, 0)

    @k.function(I32, export="serve")
    def serve(thread: Value) -> None:
        """Wait for a launch, spinning at first and then asleep, and help with it."""
        spins = k.variable(_SPINS_BEFORE_SLEEP)
        with k.loop(lambda: (k.read(_TICKETS) <= 0) & (spins > 0)):
            spins -= 1
        tickets = k.read(_TICKETS)
        with k.when((tickets <= 0) & spins.eq(0)):
            k.add(_SLEEPERS, 1)
            k.atomic("memory.atomic.wait32", _TICKETS, tickets, k.value(I64, -1))
            k.add(_SLEEPERS, -1)
        employed = k.read(_EMPLOYED)
        with k.when(thread > employed):
            k.atomic("memory.atomic.wait32", _EMPLOYED, employed, k.value(I64, -1))
            k.leave()
        with k.loop(k.take_ticket):
            # A ticket keeps its launch, and so the bytes of its kernel, in place until it is done.
            block = k.load(I32, _LAUNCH)
            install(*(k.load(I32, block, word) for word in (SLOT, SERIAL, MODULE, MODULE_BYTES)))
            run_chunk(block, k.add(_BACK, -1), thread)
            k.add(_FINISHED, 1)

    @k.function(I32, export="employ")
    def employ(workers: Value) -> None:
        """Let the workers up to this number serve. The others sleep."""
        k.write(_EMPLOYED, workers)
        k.atomic("memory.atomic.notify", _EMPLOYED, -1)

    @k.function(export="abandon")
    def abandon() -> None:
        """Give up the chunk in which this worker failed."""
        k.write(STATUS, WORKER_LOST)
        k.add(_FINISHED, 1)

    return k.assemble()
