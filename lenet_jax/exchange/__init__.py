"""Weights in the formats of other programs: ONNX, and safetensors for PyTorch."""
