"""`evaluate` and `score`: measure a model on sentence pairs."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from io import BytesIO, Writer
from itertools import batched, chain
from pathlib import Path
from typing import Any, NamedTuple

from nmt_core.config.options import (
    ReadingConfig,
    SearchConfig,
    TextConfig,
    check_option_names,
    format_flag,
)
from nmt_core.corpus.inputs import PathInput
from nmt_core.corpus.readers import resolve_languages
from nmt_core.errors import UserError, raise_user_error_if
from nmt_core.evaluation.data import (
    EvaluationData,
    EvaluationSet,
    open_rows,
    read_test_set,
)
from nmt_core.evaluation.metrics import BLEU_TOKENIZERS, create_metrics
from nmt_core.evaluation.overlap import Overlap, count_overlap
from nmt_core.evaluation.significance import estimate_scores
from nmt_core.evaluation.systems import (
    FixedSystem,
    HypothesesInput,
    ModelInput,
    ModelSystem,
    load_model_system,
    read_hypotheses,
)
from nmt_core.fileio.overwrite import open_output
from nmt_core.formats.file_types import check_text_output
from nmt_core.inference.engine import EngineName, SequenceScore
from nmt_core.inference.loading import find_run, load_network, resolve_model_name
from nmt_core.text.cleaning import clean_text
from nmt_core.translation.glossary_loading import GlossarySource
from nmt_core.translation.translator import Translator

SCORING_BATCH_PAIRS = 10_000


class TranslatedPair(NamedTuple):
    source: str
    reference: str  # normalized like the model's training text
    translation: str


class BaselineScores(NamedTuple):
    """The scores of the baseline, as in `EvaluationResult`."""

    bleu: float
    chrf: float
    bleu_interval: tuple[float, float]
    chrf_interval: tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class EvaluationResult:
    """The result of `evaluate`.

    Attributes:
        bleu: Corpus BLEU, from 0 to 100.
        chrf: Corpus chrF, from 0 to 100.
        bleu_interval: The 95% confidence interval of `bleu`, by bootstrap resampling.
        chrf_interval: The same for `chrf`.
        baseline: The scores of the baseline. None without one.
        p_value: Of the BLEU difference from the baseline, by the two-sided paired bootstrap.
        chrf_p_value: The same for chrF.
        signature: sacreBLEU's description of the BLEU settings.
        loss: Cross-entropy of the references in nats per token. None unless the model is one run.
        accuracy: Fraction of reference tokens that are the model's argmax. None if `loss` is.
        overlap: Counts of the test pairs that occur in the training data.
        pairs: Each evaluated pair with its translation, in input order.
    """

    bleu: float
    chrf: float
    bleu_interval: tuple[float, float]
    chrf_interval: tuple[float, float]
    baseline: BaselineScores | None
    p_value: float | None
    chrf_p_value: float | None
    signature: str
    loss: float | None
    accuracy: float | None
    overlap: Overlap
    pairs: list[TranslatedPair] = field(repr=False)


def evaluate(
    data: EvaluationData,
    model: ModelInput | None = None,
    *,
    hypotheses: HypothesesInput | None = None,
    baseline: HypothesesInput | Translator | None = None,
    output: PathInput | None = None,
    overwrite: bool = False,
    tokenize: str | None = None,
    engine: EngineName | None = None,
    glossary: GlossarySource | None = None,
    **options: Any,
) -> EvaluationResult:
    """Translate the sources of `data`, and compare the translations with its targets.

    Args:
        data: A bilingual file, two aligned files, a prepared directory, or an iterable of
            (source, target) pairs. Pairs with an empty side are skipped.
        model: A run directory, an export, a list of them for an ensemble, or a `Translator`.
            None selects the default model.
        hypotheses: Translations to score instead of a model's: a file of lines, or strings.
        baseline: The system to test against: a model directory, a `Translator`, or translations
            in a form of `hypotheses`. `engine`, `glossary` and the search options apply to it too.
        output: A file to write the translations to, with one line for each row of `data`.
        overwrite: Whether to replace an `output` that has other content.
        tokenize: BLEU's tokenizer, one of `BLEU_TOKENIZERS`. None selects it by script.
        engine: Passed to `Translator.load`. Not allowed if `model` is a `Translator`.
        glossary: Passed to `Translator.load`. Not allowed if `model` is a `Translator`.
        **options: Fields of `ReadingConfig` and `SearchConfig`, such as `swap` and `beam`.

    Raises:
        UserError: If an argument, the data or the model is invalid.
    """
    search_names = SearchConfig.__struct_fields__
    check_option_names(options, ReadingConfig.__struct_fields__ + search_names)
    search_options = {name: options[name] for name in search_names if name in options}
    raise_user_error_if(
        tokenize not in (None, *BLEU_TOKENIZERS),
        f"tokenize must be one of {', '.join(BLEU_TOKENIZERS)}, got {tokenize!r}.",
    )
    raise_user_error_if(
        model is not None and hypotheses is not None,
        "--model and --hypotheses both give the translations to score. "
        "To compare them, give one of them as --baseline.",
    )
    test_set = read_test_set(data, ReadingConfig().with_options(options))
    load_model = partial(load_model_system, engine=engine, glossary=glossary, test_set=test_set)
    system = (
        load_model(model)
        if hypotheses is None
        else read_hypotheses(hypotheses, "--hypotheses", test_set)
    )
    systems = [*_load_baselines(baseline, load_model, test_set), system]
    if not any(isinstance(each, ModelSystem) for each in systems):
        _reject_model_options({"engine": engine, "glossary": glossary} | search_options)
    model_system = system if isinstance(system, ModelSystem) else None
    # A model that was trained on lowercased text is compared with lowercased references.
    text_config = model_system.translator.model.tokenizers.config if model_system else TextConfig()
    sources = [source for source, _ in test_set.pairs]
    references = [clean_text(target, text_config) for _, target in test_set.pairs]

    glossaries = glossary if isinstance(glossary, list | tuple) else [glossary]
    inputs = test_set.paths + [
        Path(each) for each in glossaries if isinstance(each, str | os.PathLike)
    ]
    inputs += (file for each in systems if output for file in each.list_input_files())
    with _open_translation_output(output, inputs, overwrite) as file:
        outputs = [each.get_translations(sources, search_options) for each in systems]
        file.write(test_set.format_lines(outputs[-1]).encode())
    # The baseline is normalized like the references, and a model's own output is unchanged.
    outputs = [
        lines if each is model_system else [clean_text(line, text_config) for line in lines]
        for each, lines in zip(systems, outputs, strict=True)
    ]
    language = model_system.translator.model.target_lang if model_system else None
    metrics = create_metrics(references, tokenize, language or test_set.languages[1])
    bleu, chrf = (estimate_scores(metric, outputs, references) for metric in metrics)
    means = model_system.compute_loss_means(sources, references) if model_system else {}
    model_paths = model_system.model_paths if model_system else []
    baseline_scores = BaselineScores(
        bleu[0].score, chrf[0].score, bleu[0].interval, chrf[0].interval
    )
    return EvaluationResult(
        bleu=bleu[-1].score,
        chrf=chrf[-1].score,
        bleu_interval=bleu[-1].interval,
        chrf_interval=chrf[-1].interval,
        baseline=None if baseline is None else baseline_scores,
        p_value=bleu[-1].p_value,
        chrf_p_value=chrf[-1].p_value,
        signature=metrics.get_signature(),
        loss=means.get("loss"),
        accuracy=means.get("accuracy"),
        overlap=count_overlap(model_paths, test_set.pairs),
        pairs=list(map(TranslatedPair, sources, references, outputs[-1], strict=True)),
    )


def _load_baselines(
    baseline: HypothesesInput | Translator | None,
    load_model: Callable[[ModelInput], ModelSystem],
    test_set: EvaluationSet,
) -> list[ModelSystem | FixedSystem]:
    """Return the system of `baseline`, in a list that is empty if `baseline` is None."""
    if baseline is None:
        return []
    if isinstance(baseline, Translator):
        return [load_model(baseline)]
    if isinstance(baseline, str | os.PathLike):
        raise_user_error_if(
            not (path := resolve_model_name(baseline)).exists(),
            f"--baseline {path} does not exist. Give a run, an export or a file of translations.",
        )
        if path.is_dir():
            return [load_model(path)]
    return [read_hypotheses(baseline, "--baseline", test_set)]


def _reject_model_options(options: dict[str, Any]) -> None:
    for name, value in options.items():
        raise_user_error_if(
            value is not None,
            f"{format_flag(name)} {value} applies to a model, but --hypotheses is already "
            f"translated. Omit {format_flag(name)}.",
        )


def _open_translation_output(
    output: PathInput | None, inputs: list[Path], overwrite: bool
) -> AbstractContextManager[Writer[bytes]]:
    if output is None:
        return BytesIO()
    check_text_output(path := Path(output))
    return open_output(path, "--output", inputs=inputs, overwrite=overwrite)


def score(
    data: EvaluationData, model: PathInput | Translator | None = None, **options: Any
) -> list[SequenceScore]:
    """Return the log-probability of each target of `data` given its source, in input order.

    Args:
        data: As for `evaluate`, except that pairs with an empty side are scored too.
        model: A run directory, or a `Translator` loaded from one. None selects the default run.
        **options: Fields of `ReadingConfig`, such as `swap` and `columns`.

    Raises:
        UserError: If an argument or the data is invalid, or `model` is an export.
    """
    return list(chain.from_iterable(iterate_score_batches(data, model, **options)))


def iterate_score_batches(
    data: EvaluationData, model: PathInput | Translator | None = None, **options: Any
) -> Iterator[list[SequenceScore]]:
    """Yield the results of `score` in batches, in memory independent of the size of `data`."""
    check_option_names(options, ReadingConfig.__struct_fields__)
    run = find_run(_get_path(model) if isinstance(model, Translator) else model, "scoring")
    reading = ReadingConfig().with_options(options)
    pairs, statistics = open_rows(data, reading)
    card = (isinstance(model, Translator) and model.model.card) or run.read_record().card
    network = None
    for batch in batched(pairs, SCORING_BATCH_PAIRS, strict=False):
        if card.other_cards:  # The languages of `data` are known after its first row.
            card = card.select_direction(*resolve_languages(statistics, reading))
        network = network or load_network(run)  # Invalid data is reported before this slow step.
        sources, targets = zip(*batch, strict=True)
        source_tokenizer, target_tokenizer, _ = network.tokenizers
        yield network.score_targets(
            source_tokenizer.encode_tagged(sources, card.source_tag),
            target_tokenizer.encode(targets),
        )


def _get_path(translator: Translator) -> Path:
    if translator.model.path is None:
        raise UserError("model has no run directory. Create it with Translator.load(RUN).")
    return translator.model.path
