"""ONNX files, through tinygrad's runner."""
