"""The `wasm` device: SIMD kernels that are generated in Python and compiled in the page.

Each line builds on those above it:

    assembler, values, builder     WebAssembly written as Python
    scheduler, heap, machine       the memory, the table of kernels, and what runs them
    launch, programs, threads      a kernel's arguments, replays, and the workers
    lanes, casts, division         four elements of any dtype in registers
    formulas, rows, loops, folds   formulas as instructions, and the loops around them
    maps, reductions, indexing, scans, sorting, normalization, products/     the kernels
"""

from tensorweb.backends.wasm.backend import WasmBackend as create

__all__ = ["create"]
