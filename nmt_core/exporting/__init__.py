"""Exports a run as an ONNX model, which translates without TensorFlow, or as a SavedModel."""

VERSION_DIRECTORY = "1"  # TensorFlow Serving loads numbered subdirectories.
