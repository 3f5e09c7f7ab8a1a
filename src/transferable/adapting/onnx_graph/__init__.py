"""Translation of a saved model to an ONNX graph. It needs the extra `export`."""
