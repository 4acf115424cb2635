"""Defines the CDNN in torch, and exports it as streaming ONNX."""
