"""Whole models, beside IREE, ONNX Runtime, JAX and NumPy. These run under the Python that has the frameworks."""
