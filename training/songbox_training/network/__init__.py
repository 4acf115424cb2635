"""The CDNN in torch, and its export to streaming ONNX."""
