"""Search and scoring of token IDs with the TensorFlow model."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Self

from nmt_core.artifacts.checkpoints import Arrays
from nmt_core.artifacts.progress import TokenStatistics
from nmt_core.artifacts.run_directory import RunRecord
from nmt_core.decoding.inference import build_search_function
from nmt_core.decoding.request import RESULT_TENSOR_NAMES, SearchRequest, SearchResult
from nmt_core.decoding.step_decoder import EnsembleStepDecoder, Seq2SeqStepDecoder
from nmt_core.errors import raise_user_error_if
from nmt_core.inference.batching import GraphEngine
from nmt_core.inference.engine import SequenceScore, TokenSequences, pad_sequences
from nmt_core.model.seq2seq import TOKEN_IDS_SPEC, Seq2Seq
from nmt_core.nn.parameters import assign_variables
from nmt_core.runtime.machine import get_cpu_count
from nmt_core.runtime.tensorflow import configure_tensorflow, tf
from nmt_core.text.tokenizers import Tokenizers
from nmt_core.text.tokens import EOS

MAX_BATCH_LOGITS = 3_000_000
MAX_GPU_BATCH_LOGITS = 100_000_000  # Small batches would be bound by kernel launches.
MAX_SCORED_LENGTH = 4000  # in tokens; attention needs memory quadratic in the length


class Network:
    """A model's traced search and scoring functions.

    Args:
        model: The model. Its variables are shared, so each call uses their current values.
        tokenizers: The model's tokenizers, which determine the banned tokens.
        length_ratio: Target tokens per source token, which determines the maximum output length.
    """

    def __init__(self, model: Seq2Seq, tokenizers: Tokenizers, length_ratio: float) -> None:
        self.model = model
        self.tokenizers = tokenizers
        self._score_function = tf.function(
            model.score_targets, [TOKEN_IDS_SPEC, TOKEN_IDS_SPEC], autograph=False
        )
        self.engine = create_tensorflow_engine([model], tokenizers, length_ratio)

    @classmethod
    def from_weights(cls, record: RunRecord, tokenizers: Tokenizers, weights: Arrays) -> Self:
        """Build the model that `record` describes, and assign it `weights`, by checkpoint key."""
        configure_tensorflow()
        model = Seq2Seq(record.config, tokenizers.source.size, tokenizers.target.size)
        assign_variables(model.get_weights(), weights)
        return cls(model, tokenizers, record.card.length_ratio)

    def score_targets(
        self, sources: TokenSequences, targets: TokenSequences
    ) -> list[SequenceScore]:
        """Score each of `targets`, with EOS appended, as the translation of its source."""
        targets = [[*target, EOS] for target in targets]

        def score_batch(indices: list[int]) -> dict[int, SequenceScore]:
            batch = (
                pad_sequences([side[index] for index in indices]) for side in (sources, targets)
            )
            log_probs, correct_counts = (x.numpy().tolist() for x in self._score_function(*batch))
            token_counts = [len(targets[index]) for index in indices]
            scores = map(SequenceScore, log_probs, token_counts, correct_counts, strict=True)
            return dict(zip(indices, scores, strict=True))

        lengths = [max(map(len, pair)) for pair in zip(sources, targets, strict=True)]
        raise_user_error_if(
            max(lengths) > MAX_SCORED_LENGTH,
            f"Cannot score a source or target of {max(lengths):,} tokens: the maximum is "
            f"{MAX_SCORED_LENGTH:,}. Split the pair into sentences.",
        )
        has_gpu = bool(tf.config.get_visible_devices("GPU"))
        max_logits = MAX_GPU_BATCH_LOGITS if has_gpu else MAX_BATCH_LOGITS
        batches = _batch_by_length(lengths, max_logits // self.model.decoder.vocabulary_size)
        scores: dict[int, SequenceScore] = {}
        with ThreadPoolExecutor(1 if has_gpu else get_cpu_count()) as pool:
            for batch_scores in pool.map(score_batch, batches):
                scores |= batch_scores
        return [scores[index] for index in range(len(sources))]

    def compute_totals(self, sources: TokenSequences, targets: TokenSequences) -> TokenStatistics:
        """Return the token count, negative log-likelihood and correct count over all pairs."""
        scores = self.score_targets(sources, targets)
        return sum(
            (TokenStatistics(s.token_count, -s.log_prob, s.correct_count) for s in scores),
            TokenStatistics(),
        )


def create_tensorflow_engine(
    models: Sequence[Seq2Seq], tokenizers: Tokenizers, length_ratio: float
) -> GraphEngine:
    """Create an engine for one model, or for the ensemble of several. See `Network`."""
    members = list(map(Seq2SeqStepDecoder, models))
    decoder = EnsembleStepDecoder(members) if members[1:] else members[0]
    # Each function is traced at its first call, so only a glossary pays for the larger graph.
    functions = {flag: build_search_function(decoder, flag) for flag in (False, True)}

    def run_search(request: SearchRequest) -> SearchResult:
        outputs = functions[request.term_arcs.size > 0](*request)
        return SearchResult(*(outputs[name].numpy() for name in RESULT_TENSOR_NAMES))

    return GraphEngine(run_search, tokenizers, length_ratio, width_step=4)


def _batch_by_length(lengths: list[int], max_tokens: int) -> Iterator[list[int]]:
    """Yield batches of indices, longest first, with at most `max_tokens` padded tokens or 1 row."""
    order, start = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True), 0
    while start < len(order):
        batch_size = max(1, max_tokens // lengths[order[start]])
        yield order[start : start + batch_size]
        start += batch_size
