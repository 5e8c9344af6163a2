"""Tensors from the browser's images and videos, and tensors on its canvases."""

from tensorweb.media.images import from_image, to_canvas
from tensorweb.media.video import frames

__all__ = ["frames", "from_image", "to_canvas"]
