"""Matrix products, convolutions and pools.

Each kernel here computes a small block of results in its thread's scratch, and `tails` then takes
the block to the output. So the hot loops know nothing of formulas, edges or the output's strides.
"""
