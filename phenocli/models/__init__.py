"""Model folders, ONNX sessions, backbones, splits and metrics."""
