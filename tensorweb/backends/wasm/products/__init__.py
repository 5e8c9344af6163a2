"""Matrix products, convolutions, pools and attention.

The hot loops (`tiles`, `lines`, `sliding`) know nothing of formulas, edges or the output's strides:
`staging` brings operands into a form that they can read, and `tails` takes their sums to the
output. `blocks` joins these into Product, of which most kernels here are a view.
"""
