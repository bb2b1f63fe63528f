"""Greedy search, beam search and sampling over any `StepDecoder`.

Importing this package or `nmt_core.decoding.request` does not import TensorFlow.
"""

from typing import TYPE_CHECKING

from nmt_core.decoding.request import SearchRequest, SearchResult
from nmt_core.lazy_imports import create_lazy_getattr

if TYPE_CHECKING:
    from nmt_core.decoding.inference import InferenceDecoder
    from nmt_core.decoding.step_decoder import Seq2SeqStepDecoder, StepDecoder

__all__ = ["InferenceDecoder", "SearchRequest", "SearchResult", "Seq2SeqStepDecoder", "StepDecoder"]

_LAZY_MODULES = {
    "InferenceDecoder": "inference",
    "Seq2SeqStepDecoder": "step_decoder",
    "StepDecoder": "step_decoder",
}
__getattr__ = create_lazy_getattr(__name__, _LAZY_MODULES)
