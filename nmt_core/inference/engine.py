"""The search engine protocol, and the types that engines exchange with the text pipeline."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from nmt_core.artifacts.calibration import Calibration
from nmt_core.artifacts.run_directory import ModelCard
from nmt_core.config.options import SearchConfig
from nmt_core.decoding.term_automaton import TermConstraints
from nmt_core.text.directions import Direction
from nmt_core.text.orthography import Orthography
from nmt_core.text.tokenizers import Tokenizers
from nmt_core.text.tokens import PAD

TokenIds = NDArray[np.int32]
TokenSequences = Sequence[Sequence[int]]
SampleKey = tuple[int, ...]
EngineName = Literal["tensorflow", "onnx"]


def pad_sequences(sequences: TokenSequences, min_width: int = 1) -> TokenIds:
    """Return `sequences` right-padded with PAD, as [B, max(min_width, longest length)]."""
    token_ids = np.full((len(sequences), max(min_width, *map(len, sequences))), PAD, np.int32)
    for row, sequence in zip(token_ids, sequences, strict=True):
        row[: len(sequence)] = sequence
    return token_ids


class Hypothesis(NamedTuple):
    ids: list[int]  # without GO and EOS
    score: float  # log-probability / length ** length_penalty
    cut: bool  # whether it was truncated at the maximum length
    attention: NDArray[np.float32] | None  # [len(ids), len(source)], if requested and available


class SequenceScore(NamedTuple):
    """Sums over the tokens of one target, including EOS."""

    log_prob: float  # natural logarithm
    token_count: int
    correct_count: float  # tokens that are the model's argmax


class Engine(Protocol):
    """Searches for the translations of token ID sequences."""

    # False for an export of format 1, whose graph cannot require placeholders or prevent loops.
    enforces_constraints: bool
    enforces_terms: bool  # False for an export of format 1 or 2, whose graph ignores `terms`

    def search(
        self,
        sources: TokenSequences,
        config: SearchConfig,
        attention: bool | Sequence[bool] = False,
        sample_keys: Sequence[SampleKey] | None = None,
        constrained: bool = True,
        terms: Sequence[TermConstraints] | None = None,
    ) -> list[list[Hypothesis]]:
        """Return up to `config.n_best` hypotheses for each source, best first.

        `attention` requests attention weights, for all sources or for each.

        A sample is a function of `config.seed`, the source and its entry in `sample_keys`.
        Different keys give independent samples.

        If `constrained`, a hypothesis has no digits that its source lacks. With
        `enforces_constraints`, it also has each placeholder of its source exactly once and does
        not loop over a phrase. Only a constrained search for one hypothesis prunes the beam.

        With `enforces_terms`, a hypothesis that is not truncated has a form of each of its source's
        `terms`. They widen the beam, and need `config.temperature` to be 0.
        """


class LoadedModel(NamedTuple):
    """An engine, with what the text pipeline needs to know about its model."""

    tokenizers: Tokenizers
    engine: Engine
    source_lang: str | None
    target_lang: str | None
    search: SearchConfig  # the model's default search options
    max_source_length: int  # in tokens; a high percentile of the training source lengths
    supports_placeholders: bool
    orthography: Orthography = Orthography()
    path: Path | None = None  # the absolute run or export directory; None for an ensemble
    calibration: Calibration | None = None
    card: ModelCard | None = None  # If it has several directions, the fields describe the first.

    @property
    def source_tag(self) -> str | None:
        """The token that must precede each source that `engine` receives."""
        return self.card.source_tag if self.card else None

    @property
    def cards_by_direction(self) -> dict[Direction, ModelCard]:
        """The directions among which a caller must select. It is empty if there is only one."""
        return self.card.split_directions() if self.card and self.card.other_cards else {}
