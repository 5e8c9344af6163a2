"""ONNX operators by family. Each is a short function on tensorweb's public operations."""
