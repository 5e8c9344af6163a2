"""Matrix products, convolutions and pools.

A shader is bound by its fetches, so a product is drawn in tiles that use each fetched texel many
times. `tiles` writes that one shader for every kind of product, from strided views of the factors.
`merging` then takes the tiles through the tail to the output. So the large shader knows nothing of
formulas or of the output's strides, and is seldom compiled anew.
"""
