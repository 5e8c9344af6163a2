"""PyTorch for Python in the browser."""
