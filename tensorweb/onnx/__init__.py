"""Runs and fine-tunes ONNX models.

`loading` reads a file through `reader` into a `graph`. A `plan` simplifies and fuses that into a
`program` of `steps`, each of which calls one of the `operators`. `model` owns the weights, and
`runner` decides whether a call's `stretches` of steps are compiled.
"""

from tensorweb.onnx.loading import load, load_url
from tensorweb.onnx.model import Model
from tensorweb.onnx.session import InferenceSession
from tensorweb.onnx.support import UnsupportedModelError

__all__ = ["InferenceSession", "Model", "UnsupportedModelError", "load", "load_url"]
