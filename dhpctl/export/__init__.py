"""The frozen controller, written out as C or ONNX."""
