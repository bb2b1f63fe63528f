"""ONNX Runtime sessions, with logging and telemetry disabled."""

import os
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from onnxruntime import InferenceSession


def create_onnx_session(graph: bytes, save_simplified: Path | None = None) -> InferenceSession:
    """Create a single-threaded CPU session.

    Args:
        graph: A serialized `ModelProto`.
        save_simplified: If given, the graph is optimized and written to this path.
    """
    return start_onnx_session(graph, save_simplified).result()


def start_onnx_session(
    graph: bytes, save_simplified: Path | None = None
) -> Future[InferenceSession]:
    """Like `create_onnx_session`, but load `graph` in a thread, which releases the GIL."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reads it on import.
    from onnxruntime import GraphOptimizationLevel, InferenceSession, SessionOptions

    options = SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1  # Batches run in parallel, one per core.
    options.enable_cpu_mem_arena = False  # The arena would move buffers between cores' caches.
    options.enable_mem_pattern = False  # This would cache an allocation plan per input shape.
    if save_simplified:
        options.graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(save_simplified)
    else:  # An exported graph is already optimized.
        options.graph_optimization_level = GraphOptimizationLevel.ORT_DISABLE_ALL
    executor = ThreadPoolExecutor(1)
    session = executor.submit(InferenceSession, graph, options, ["CPUExecutionProvider"])
    executor.shutdown(wait=False)
    return session
