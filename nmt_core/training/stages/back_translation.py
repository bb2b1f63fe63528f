"""Tagged back-translation: the reverse model, its samples and the training that follows."""

import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from msgspec.structs import asdict

from nmt_core.artifacts.run_directory import RunDirectory
from nmt_core.config.defaults import resolve_auto_options
from nmt_core.config.merging import select_corpus_options
from nmt_core.config.options import Config, ModelConfig, Options
from nmt_core.corpus.prepared import PreparedCorpus, get_text_paths
from nmt_core.corpus.selection import Split
from nmt_core.errors import UserError, raise_user_error_if
from nmt_core.formats.reading import Pair
from nmt_core.text.cleaning import clean_text
from nmt_core.training.base_model import check_base_languages
from nmt_core.training.corpus import check_weights_are_preserved, obtain_corpus
from nmt_core.training.stages.corpus_translation import InputRow
from nmt_core.training.stages.input_selection import (
    check_monolingual_language,
    exceeds_max_length,
    read_monolingual_rows,
    write_inputs,
)
from nmt_core.training.stages.layout import StageDirectory, StageRecord
from nmt_core.training.stages.request import (
    StageRequest,
    check_stored_corpus,
    omit_file_options,
    select_filter_options,
)
from nmt_core.training.training_request import TrainingRequest
from nmt_core.translation.translator import Translator

log = logging.getLogger(__name__)

SAMPLING_TOP_K = 10  # Label smoothing gives the tail of the distribution too much probability.
# The reverse model has the final model's architecture, but trains on the real pairs alone. That
# architecture is therefore sized for at most this multiple of the real corpus.
MAX_SIZE_MULTIPLE = 10
# Real pairs are repeated in each epoch, so that they are never outnumbered by more than this.
MAX_SYNTHETIC_PER_REAL_PAIR = 6
# The length of a sample may differ from the expected one by this factor, plus the margin.
MAX_LENGTH_FACTOR, LENGTH_MARGIN_CHARACTERS = 2.0, 10


def write_back_translation_inputs(stages: StageDirectory, request: StageRequest) -> Counter[str]:
    """Prepare the real corpus and select the lines to translate. Return the drops by reason."""
    training, encoding = request.training, request.training.options.get("encoding")
    corpus = prepare_real_corpus(stages, training)
    raise_user_error_if(
        len(corpus.directions) > 1 or any(part.is_back_translated for part in corpus.parts),
        "--monolingual needs real pairs of one direction. Give the original corpus files, without "
        "--both-directions and --multilingual.",
    )
    if training.base:
        check_base_languages(training.base, corpus.directions, training.options)
    if not training.options.get("weights"):
        for path, *_ in training.corpora:
            check_weights_are_preserved(path)
    for path in request.monolingual_paths:
        check_monolingual_language(path, encoding, corpus.iterate_pairs(Split.TRAIN), "target")
    return write_inputs(
        stages.inputs,
        read_monolingual_rows(request.monolingual_paths, encoding),
        [*corpus.read_dev_pairs(), *corpus.read_test_pairs()],
        corpus.tokenizers.target,
        corpus.selection.max_length,
    )


def prepare_real_corpus(stages: StageDirectory, request: TrainingRequest) -> PreparedCorpus:
    """Prepare DATA in `stages`, with the split that the final model gets too."""
    options = dict(select_corpus_options(request.new_run_options))
    if len(weights := options.get("weights", ())) == len(request.corpora) + 1:
        options["weights"] = weights[:-1]  # The last one is for the synthetic pairs.
    config = Config().with_options(options)
    return obtain_corpus(RunDirectory(stages.path), request, config, request.inherited_tokenizers)


class BackTranslation:
    """The stages of `record`, for the user's `request`."""

    def __init__(
        self, stages: StageDirectory, record: StageRecord, request: TrainingRequest
    ) -> None:
        self._stages, self._record, self._request = stages, record, request

    @cached_property
    def corpus(self) -> PreparedCorpus:
        return self.open_corpus()

    def open_corpus(self) -> PreparedCorpus:
        """Return the real corpus. A mirror has no copy of it, so it may be prepared again."""
        with suppress(UserError):
            return PreparedCorpus.open(RunDirectory(self._stages.path).corpus)
        check_stored_corpus(self._stages.run, self._record, self._request)
        return prepare_real_corpus(self._stages, self._request)

    def create_reverse_request(self, on_gpu: bool) -> TrainingRequest:
        corpus, base = self.corpus, self._request.base
        options = omit_file_options(self._request.options) | select_filter_options(corpus.selection)
        options |= asdict(corpus.text) | {
            "source_lang": corpus.reading.target_lang,
            "target_lang": corpus.reading.source_lang,
            "accept_misaligned": True,
        }
        starts_from_base = base and corpus.text.joint_vocabulary
        if base and starts_from_base:
            options |= asdict(base.config.model)
        else:
            options |= self._select_architecture(options, on_gpu)
        train_paths, dev_paths = (
            get_text_paths(corpus.directory, split)[::-1] for split in ("train", "dev")
        )
        warm_start_path = self._request.base_path if starts_from_base else None
        return TrainingRequest([train_paths], dev_paths, options, None, (), warm_start_path)

    def create_final_request(self) -> TrainingRequest:
        request, corpus = self._request, self.corpus
        check_stored_corpus(self._stages.run, self._record, request)
        options = select_filter_options(corpus.selection) | dict(request.options)
        if not request.base_path:
            config = self._stages.reverse.read_record().config
            options |= asdict(config.model) | asdict(config.text)
        if directory := request.prepared_directory:
            # With the --swap that it was prepared with, it was adopted and not swapped again.
            is_adopted = PreparedCorpus.open(directory).read_dev_pairs() == corpus.read_dev_pairs()
            options |= {"swap": False} if is_adopted else {}
        synthetic_count, corpus_count = self._record.synthetic_pair_count or 0, len(request.corpora)
        repeat_count = synthetic_count / (MAX_SYNTHETIC_PER_REAL_PAIR * corpus.report.train)
        if repeat_count > 1 and not options.get("weights"):
            options["weights"] = (round(repeat_count, 2),) * corpus_count
        if not synthetic_count:
            log.warning("No back-translation is usable, so the model trains on the real pairs.")
            options["weights"] = options.get("weights", ())[:corpus_count]
        return self.add_stage_outputs(options)

    def add_stage_outputs(self, options: Options) -> TrainingRequest:
        """Return the user's request with `options`, the synthetic pairs and the initial weights.

        Training continues from --init-from, or else from the reverse model. That needs a joint
        vocabulary, since the sides are exchanged.
        """
        stages, reverse_record = self._stages, self._stages.reverse.find_record()
        is_joint = reverse_record and reverse_record.config.text.joint_vocabulary
        has_synthetic = self._record.synthetic_pair_count and self._request.corpora
        return replace(
            self._request,
            options=options,
            back_translated_paths=stages.synthetic_paths if has_synthetic else (),
            warm_start_path=stages.reverse.path
            if is_joint and not self._request.base_path
            else None,
        )

    def translate_rows(self, rows: Sequence[InputRow], first_line: int) -> list[str]:
        results = self._translator.translate_in_detail(
            [row.text for row in rows],
            alignments=False,
            first_line=first_line,
            temperature=self._record.temperature,
            top_k=SAMPLING_TOP_K,
            seed=self._request.options.get("seed", Config().training.seed),
        )
        return ["" if best.cut else clean_text(best.text, self.corpus.text) for best, *_ in results]

    def create_pair(self, row: InputRow, translation: str) -> Pair | str:
        if not translation:
            return "the translation is empty or truncated"
        if translation.casefold() == row.text.casefold():
            return "the translation is a copy"
        shorter, longer = sorted([len(translation), self._character_ratio * len(row.text)])
        if longer > MAX_LENGTH_FACTOR * shorter + LENGTH_MARGIN_CHARACTERS or exceeds_max_length(
            translation, self.corpus.tokenizers.source, self.corpus.selection.max_length
        ):
            return "the translation has an implausible length"
        return Pair(translation, row.text)

    @cached_property
    def _translator(self) -> Translator:
        return Translator.load(self._stages.reverse.path).with_direction()

    @cached_property
    def _character_ratio(self) -> float:
        """Source characters per target character in the real corpus."""
        pairs = self.corpus.read_dev_pairs()
        return sum(len(pair.source) for pair in pairs) / sum(len(pair.target) for pair in pairs)

    def _select_architecture(self, options: Options, on_gpu: bool) -> Options:
        """Return the `auto` model options for the real and the synthetic pairs together."""
        target_lengths = self.corpus.train.target.lengths
        real_bytes = get_text_paths(self.corpus.directory, "train")[1].stat().st_size
        multiple = min(1 + self._stages.inputs.stat().st_size / real_bytes, MAX_SIZE_MULTIPLE)
        token_count = int(multiple * (target_lengths.sum() + len(target_lengths)))
        auto_options = resolve_auto_options(token_count, on_gpu, options)
        return {k: v for k, v in auto_options.items() if k in ModelConfig.__struct_fields__}
