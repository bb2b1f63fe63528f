"""Neural machine translation with recurrent networks."""

from typing import TYPE_CHECKING

from nmt_core.lazy_imports import create_lazy_getattr

if TYPE_CHECKING:
    from nmt_core.errors import UserError
    from nmt_core.evaluation.api import EvaluationResult, evaluate, score
    from nmt_core.exporting.api import ExportResult, export
    from nmt_core.inference.engine import SequenceScore
    from nmt_core.training.api import TrainingResult, distill, train
    from nmt_core.translation.documents import TranslatedDocument, translate_document
    from nmt_core.translation.translator import Translator

__all__ = [
    "EvaluationResult",
    "ExportResult",
    "SequenceScore",
    "TrainingResult",
    "TranslatedDocument",
    "Translator",
    "UserError",
    "distill",
    "evaluate",
    "export",
    "score",
    "train",
    "translate_document",
]

# Imported on first access, so that each command imports only its own dependencies.
_LAZY_MODULES = {
    "EvaluationResult": "evaluation.api",
    "ExportResult": "exporting.api",
    "SequenceScore": "inference.engine",
    "TrainingResult": "training.api",
    "TranslatedDocument": "translation.documents",
    "Translator": "translation.translator",
    "UserError": "errors",
    "distill": "training.api",
    "evaluate": "evaluation.api",
    "export": "exporting.api",
    "score": "evaluation.api",
    "train": "training.api",
    "translate_document": "translation.documents",
}
__getattr__ = create_lazy_getattr(__name__, _LAZY_MODULES)
