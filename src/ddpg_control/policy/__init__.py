"""Trained policies: the file format, inference, exploration and ONNX export. Needs no torch."""
