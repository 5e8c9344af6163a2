"""The `webgl` device: tensors in textures, and kernels as generated fragment shaders.

A kernel's emitter adds draws to a `Routine`, each written with a `Shader`. The bridge runs a whole
routine in one call, be it one eager launch or a compiled program.
"""

from tensorweb.backends.webgl.backend import WebglBackend as create

__all__ = ["create"]
