"""Sequence-level distillation: the teacher's translations, and the student that learns them."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import asdict

from nmt_core.artifacts.run_directory import RunDirectory
from nmt_core.config.options import Config, Options, ReadingConfig, format_flag
from nmt_core.corpus.chunks import encode_lines
from nmt_core.corpus.prepared import PreparedCorpus, get_text_paths
from nmt_core.corpus.readers import read_pairs
from nmt_core.corpus.selection import Split
from nmt_core.errors import UserError, raise_user_error_if
from nmt_core.fileio.atomic import write_file_atomically
from nmt_core.fileio.reading import read_lines
from nmt_core.formats.reading import Pair
from nmt_core.text.cleaning import clean_text
from nmt_core.text.directions import Direction, select_direction
from nmt_core.training.base_model import BaseModel, check_base_languages, open_base_model
from nmt_core.training.setup import check_new_request
from nmt_core.training.stages.back_translation import prepare_real_corpus
from nmt_core.training.stages.corpus_translation import InputRow
from nmt_core.training.stages.input_selection import (
    check_monolingual_language,
    exceeds_max_length,
    read_monolingual_rows,
    write_inputs,
)
from nmt_core.training.stages.layout import StageDirectory, StageRecord
from nmt_core.training.stages.request import (
    FILE_OPTIONS,
    FILTER_OPTIONS,
    TEACHER_INPUT,
    StageRequest,
    compute_teacher_digest,
    omit_file_options,
    select_filter_options,
)
from nmt_core.training.training_request import DEPTH_OPTIONS, TrainingRequest
from nmt_core.translation.translator import Translator

log = logging.getLogger(__name__)

STUDENT_OPTIONS: Options = {"decoder_layers": 1, "default_beam": 1}


class _RealCorpus(NamedTuple):
    train_pairs: Iterable[Pair]
    dev_pairs: list[Pair]
    held_out_pairs: list[Pair]
    is_teacher_corpus: bool


def write_distillation_inputs(
    stages: StageDirectory, request: StageRequest
) -> tuple[Counter[str], dict[str, Any]]:
    """Write the dev set and the lines to translate.

    Returns:
        The number of dropped lines by reason, and the student's fields of the `StageRecord`.
    """
    options, teacher = request.training.options, open_base_model(request.teacher_paths[0])
    translator = Translator.load(request.teacher_paths).with_direction(
        options.get("source_lang"), options.get("target_lang")
    )
    direction = Direction(translator.model.source_lang, translator.model.target_lang)
    real = _read_real_corpus(stages, request, teacher, direction)
    encoding = options.get("encoding")
    for path in request.monolingual_paths:
        check_monolingual_language(path, encoding, real.dev_pairs, "source")
    student_options, starts_from_teacher = _select_student_options(teacher, real, options)
    final_options = student_options | omit_file_options(options)
    base_path = teacher.path if starts_from_teacher else None
    check_new_request(TrainingRequest([], [], final_options, base_path, allows_other_depth=True))
    dropped = write_inputs(
        stages.inputs,
        chain(real.train_pairs, read_monolingual_rows(request.monolingual_paths, encoding)),
        [*real.dev_pairs, *real.held_out_pairs],
        teacher.tokenizers.source,
        final_options["max_length"],
    )
    for path, lines in zip(stages.dev_paths, zip(*real.dev_pairs, strict=True), strict=True):
        cleaned = [clean_text(line, teacher.tokenizers.config) for line in lines]
        write_file_atomically(path, encode_lines(cleaned))
    student_options |= direction._asdict()
    return dropped, {"student_options": student_options, "starts_from_teacher": starts_from_teacher}


def _read_real_corpus(
    stages: StageDirectory, request: StageRequest, teacher: BaseModel, direction: Direction
) -> _RealCorpus:
    """Read --data or else the teacher's corpus. --dev replaces the dev set of either."""
    training = request.training
    for name in training.options.keys() & FILE_OPTIONS - set(ReadingConfig.__struct_fields__):
        if name == "weights" or not training.corpora:
            log.warning(
                "%s does not apply to this distillation, and is ignored.", format_flag(name)
            )
    corpus: PreparedCorpus | None = None
    if training.corpora:
        # The corpus is cleaned like the teacher's, whatever the options of the student are.
        names = FILE_OPTIONS | FILTER_OPTIONS
        options = {name: value for name, value in training.options.items() if name in names}
        request_for_data = replace(training, options=options, base_path=teacher.path)
        corpus = prepare_real_corpus(stages, request_for_data)
        check_base_languages(teacher, corpus.directions, {})
    elif (run := RunDirectory(teacher.path)).exists():
        corpus = run.find_corpus(run.read_record())
    dev_pairs = []
    if training.dev_paths and not training.corpora:
        dev_pairs = list(
            read_pairs(training.dev_paths, ReadingConfig().with_options(training.options))
        )
        raise_user_error_if(
            not dev_pairs, f"--dev {training.dev_paths[0]} has no pairs. Give a parallel corpus."
        )
    if corpus is None:
        raise_user_error_if(
            not (dev_pairs and request.monolingual_paths),
            f"The corpus of {teacher.path} is unavailable. Give --data with a parallel corpus, or "
            "--monolingual with source text and --dev with real pairs to validate on.",
        )
        return _RealCorpus([], dev_pairs, [], False)
    direction = select_direction(corpus.directions, direction, str(corpus.directory))
    train_pairs = corpus.iterate_pairs(Split.TRAIN, direction)
    if len(corpus.directions) == 1:  # The student also needs what back-translation taught.
        train_pairs = map(
            Pair, *map(read_lines, get_text_paths(corpus.directory, "train")), strict=True
        )
    own_dev_pairs = corpus.read_dev_pairs(direction)
    return _RealCorpus(
        train_pairs,
        dev_pairs or own_dev_pairs,
        own_dev_pairs + corpus.read_test_pairs(direction),
        not training.corpora,
    )


def _select_student_options(
    teacher: BaseModel, real: _RealCorpus, options: Options
) -> tuple[dict[str, Any], bool]:
    """Return the student's defaults, and whether it can start from the teacher's weights."""
    config = teacher.config
    text_options = asdict(config.text)
    del text_options["vocabulary_size"]
    starts_from_teacher = all(
        options.get(name, value) == value
        for name, value in (asdict(config.model) | text_options).items()
        if name not in DEPTH_OPTIONS
    )
    defaults = text_options | select_filter_options(config.selection)
    if starts_from_teacher and real.is_teacher_corpus:
        # These were chosen for this corpus. On another one, the defaults of fine-tuning apply,
        # which preserve what the teacher learned elsewhere.
        defaults |= asdict(config.training) | {"reverse_epochs": 0}
        defaults["validate_every"] = config.routine.validate_every
        if "batch_tokens" in options:
            del defaults["batch_sentences"]  # It would take precedence.
    return defaults | dict(STUDENT_OPTIONS), starts_from_teacher


class Distillation:
    """The stages of `record`, for the user's `request`."""

    def __init__(
        self, stages: StageDirectory, record: StageRecord, request: TrainingRequest
    ) -> None:
        self._stages, self._record = stages, record
        self._teacher_paths = list(map(Path, record.teacher_paths))
        self._options = Config.validate_options(record.student_options)
        self._options |= omit_file_options(request.options)

    def create_final_request(self) -> TrainingRequest:
        return TrainingRequest(
            [self._stages.synthetic_paths],
            self._stages.dev_paths,
            self._options | {"accept_misaligned": True},
            self._teacher_paths[0] if self._record.starts_from_teacher else None,
            allows_other_depth=True,
        )

    def translate_rows(self, rows: Sequence[InputRow], first_line: int) -> list[str]:
        """Of the hypotheses in the beam, select the closest to the reference if there is one.

        This is sequence-level interpolation (Kim and Rush 2016).
        """
        from sacrebleu import CHRF

        translator, chrf = self._translator, CHRF()
        tokenizer, max_length = translator.model.tokenizers.target, self._options["max_length"]
        n_best = translator.search.beam if any(row.reference for row in rows) else 1
        results = translator.translate_in_detail(
            [row.text for row in rows], alignments=False, first_line=first_line, n_best=n_best
        )
        translations = []
        for row, candidates in zip(rows, results, strict=True):
            texts = [clean_text(each.text, tokenizer.config) for each in candidates if not each.cut]
            texts = [text for text in texts if not exceeds_max_length(text, tokenizer, max_length)]
            if row.reference:
                texts.sort(key=lambda text: -chrf.sentence_score(text, [row.reference]).score)
            translations.append(next(iter(texts), ""))
        return translations

    def create_pair(self, row: InputRow, translation: str) -> Pair | str:
        """A real pair keeps its reference if the teacher gave no translation."""
        target = translation or row.reference
        return Pair(row.text, target) if target else "the translation is empty or truncated"

    @cached_property
    def _translator(self) -> Translator:
        digest = None
        with suppress(UserError):
            digest = compute_teacher_digest(self._teacher_paths)
        raise_user_error_if(
            digest != self._record.digests[TEACHER_INPUT],
            f"The teacher of {self._stages.run.path} has changed, or is no longer in "
            f"{', '.join(self._record.teacher_paths)}. Repeat `nmt distill` with a copy of it.",
        )
        languages = self._options["source_lang"], self._options["target_lang"]
        return Translator.load(self._teacher_paths).with_direction(*languages)
