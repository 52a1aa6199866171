"""Models for use without this package: an ONNX graph, or a transformers folder."""
