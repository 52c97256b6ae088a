"""Rewriting a float ONNX graph to run in 8 bits."""
