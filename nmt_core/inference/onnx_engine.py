"""The search engine for ONNX exports. It does not import TensorFlow."""

from nmt_core.decoding.request import (
    REQUEST_TENSOR_NAMES,
    RESULT_TENSOR_NAMES,
    SearchRequest,
    SearchResult,
)
from nmt_core.inference.batching import GraphEngine
from nmt_core.inference.shortlist import Shortlist
from nmt_core.runtime.onnx_session import start_onnx_session
from nmt_core.runtime.process import retain_freed_memory
from nmt_core.text.tokenizers import Tokenizers


def create_onnx_engine(
    graph: bytes, tokenizers: Tokenizers, length_ratio: float, shortlist: Shortlist | None
) -> GraphEngine:
    """Create an engine that runs `graph`, a serialized ONNX search graph.

    Args:
        graph: The serialized `ModelProto`.
        tokenizers: The model's tokenizers, which determine the banned tokens.
        length_ratio: Target tokens per source token, which determines the maximum output length.
        shortlist: Selects each sentence's candidate tokens. None allows the whole vocabulary.
    """

    def run_search(request: SearchRequest) -> SearchResult:
        named_arrays = zip(REQUEST_TENSOR_NAMES, request, strict=True)
        inputs = {name: array for name, array in named_arrays if name in input_names}
        return SearchResult(*session.run(RESULT_TENSOR_NAMES, inputs))

    retain_freed_memory()
    pending_session = start_onnx_session(graph)
    engine = GraphEngine(run_search, tokenizers, length_ratio, shortlist)
    session = pending_session.result()
    # Conversion prunes unused inputs, such as attention_width in a model without attention.
    input_names = {graph_input.name for graph_input in session.get_inputs()}
    engine.enforces_constraints = REQUEST_TENSOR_NAMES.placeholder_ranks in input_names
    engine.enforces_terms = REQUEST_TENSOR_NAMES.term_arcs in input_names
    return engine
