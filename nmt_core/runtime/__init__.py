"""Process-wide settings: the allocator, the garbage collector, TensorFlow and ONNX Runtime."""
