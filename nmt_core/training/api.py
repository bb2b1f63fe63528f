"""`train` and `distill`: create or resume a run, train it and export its best model."""

import logging
import time
from collections.abc import Iterable
from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any

from nmt_core.artifacts.metrics import MetricsRow, read_metrics
from nmt_core.artifacts.run_directory import DEFAULT_RUN, DEMO_RUN, RunDirectory, RunRecord
from nmt_core.config.back_translation import BackTranslationConfig
from nmt_core.config.merging import merge_options
from nmt_core.config.options import RoutineConfig
from nmt_core.corpus.inputs import CorpusInput, PathInput
from nmt_core.corpus.sample import sample_path
from nmt_core.errors import raise_user_error_if
from nmt_core.inference.loading import find_models, resolve_model_name
from nmt_core.runtime.machine import collect_graphs
from nmt_core.training.calibration import calibrate_run
from nmt_core.training.callbacks import CallbackRunner, MetricsCallback
from nmt_core.training.demo import get_demo_limit
from nmt_core.training.display import show_progress_messages
from nmt_core.training.inputs import resolve_corpus_inputs, resolve_paths
from nmt_core.training.mirroring import needs_mirror_update, open_mirror
from nmt_core.training.setup import (
    apply_resume_request,
    check_new_request,
    initialize_run,
    is_run_complete,
)
from nmt_core.training.signals import handle_stop_signals
from nmt_core.training.stages.layout import StageDirectory
from nmt_core.training.stages.pipeline import (
    StageRunner,
    check_stage_request,
    create_resume_request,
)
from nmt_core.training.stages.request import StageRequest
from nmt_core.training.text_rules import select_text_rules
from nmt_core.training.training_request import TrainingRequest

if TYPE_CHECKING:  # Importing these loads TensorFlow.
    from nmt_core.training.devices import Devices
    from nmt_core.training.trainer import TrainingControl

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingResult:
    """The result of `train`.

    Attributes:
        run: The run directory.
        finished: False if a signal or the callback stopped the run, which the same call resumes.
        metrics: The rows of the run's `metrics.jsonl`, including those of earlier calls.
    """

    run: Path
    finished: bool
    metrics: list[MetricsRow] = field(repr=False)


def train(
    data: CorpusInput | None = None,
    out: PathInput | None = None,
    *,
    dev: CorpusInput | None = None,
    also: Iterable[CorpusInput] = (),
    monolingual: PathInput | Iterable[PathInput] | None = None,
    recipe: str | None = None,
    config: PathInput | None = None,
    init_from: PathInput | None = None,
    callback: MetricsCallback | None = None,
    show_progress: bool = True,
    **options: Any,
) -> TrainingResult:
    """Train a translator on `data`, or resume the run in `out`.

    Args:
        data: The path of a bilingual file or a prepared directory, a list of the paths of two
            aligned files, or an iterable of `(source, target)` strings. Without it, an existing
            run continues on its own corpus, and a new run trains on the synthetic sample.
        out: The run directory.
        dev: The validation corpus, in any form of `data`. By default it is held out of `data`.
        also: A list of additional training corpora, each in any form of `data`.
        monolingual: Files of sentences in the target language, one per line, to back-translate.
        recipe: The name of a predefined configuration.
        config: The path of a YAML file of options, which override the recipe.
        init_from: The model to fine-tune: a run, an export, or "en-fr" for the built-in model.
        callback: Called with each new metrics row of the final model. If it returns True or raises
            an exception, training saves a checkpoint and stops. The exception is raised again.
        show_progress: Whether to print progress to stderr.
        **options: The flags of `nmt train`: `max_minutes=20` is `--max-minutes 20`, and
            `mirror=None` is `--no-mirror`.

    Raises:
        UserError: If an argument or a corpus is invalid, or conflicts with the run in `out`.
    """
    start_time = time.monotonic()
    callback_runner = CallbackRunner(callback)
    monolingual_paths = resolve_paths(monolingual, "monolingual")
    temperature = BackTranslationConfig.validate_options(options).get("monolingual_temperature")
    options.pop("monolingual_temperature", None)
    options = merge_options(recipe, Path(config) if config else None, options)
    with show_progress_messages(show_progress), ExitStack() as stack:
        corpora, dev_paths = resolve_corpus_inputs(data, also, dev, stack, options)
        run = RunDirectory(Path(out) if out else DEFAULT_RUN if corpora else DEMO_RUN)
        run.check_is_run_directory()
        record = run.find_record()
        is_staged = monolingual_paths or StageDirectory(run).exists()
        raise_user_error_if(
            temperature is not None and not is_staged,
            "--monolingual-temperature requires --monolingual. Give both, or neither.",
        )
        if not corpora and not is_staged:
            options |= get_demo_limit(record, options)
        if not corpora and not record and not is_staged:
            raise_user_error_if(
                dev_paths or options.get("mirror"),
                "--dev and --mirror require DATA for a new run. Give the corpus to train on.",
            )
            log.info("No corpus was given, so this run trains on the synthetic sample.")
            corpora = [[sample_path()]]
        base_path = resolve_model_name(init_from) if init_from else None
        training = TrainingRequest(corpora, dev_paths, options, base_path)
        request = StageRequest(training, monolingual_paths, [], temperature)
        return _serve_request(run, request, callback_runner, show_progress, start_time)


def distill(
    teacher: PathInput | Iterable[PathInput],
    out: PathInput,
    *,
    monolingual: PathInput | Iterable[PathInput] | None = None,
    data: CorpusInput | None = None,
    dev: CorpusInput | None = None,
    recipe: str | None = None,
    config: PathInput | None = None,
    callback: MetricsCallback | None = None,
    show_progress: bool = True,
    **options: Any,
) -> TrainingResult:
    """Train a student on the translations of `teacher`, or resume the run in `out`.

    By default the student has one decoder layer, decodes greedily, and starts from the weights of
    the first teacher.

    Args:
        teacher: A run, an export, "en-fr" for the built-in model, or a list for an ensemble.
        out: The student's run directory.
        monolingual: Files of further sentences in the source language, one per line.
        data: A parallel corpus as in `train`, which replaces that of the first teacher.
        dev: Real pairs to validate on, which replace the dev set of that corpus.
        recipe: As in `train`.
        config: As in `train`.
        callback: As in `train`.
        show_progress: As in `train`.
        **options: The options of the student, as in `train`.

    Raises:
        UserError: If an argument or a corpus is invalid, or conflicts with the run in `out`.
    """
    start_time = time.monotonic()
    callback_runner = CallbackRunner(callback)
    options = merge_options(recipe, Path(config) if config else None, options)
    # `resolve_paths` would normalize ./en-fr, which names a directory, to the built-in name.
    names = [teacher] if isinstance(teacher, str) else teacher
    if isinstance(names, Iterable):
        names = [resolve_model_name(name) if isinstance(name, str) else name for name in names]
    teacher_paths = find_models(resolve_paths(names or [], "teacher"))
    with show_progress_messages(show_progress), ExitStack() as stack:
        corpora, dev_paths = resolve_corpus_inputs(data, (), dev, stack, options)
        run = RunDirectory(Path(out))
        run.check_is_run_directory()
        training = TrainingRequest(corpora, dev_paths, options, None)
        request = StageRequest(training, resolve_paths(monolingual, "monolingual"), teacher_paths)
        return _serve_request(run, request, callback_runner, show_progress, start_time)


def _serve_request(
    run: RunDirectory,
    request: StageRequest,
    callback_runner: CallbackRunner,
    show_progress: bool,
    start_time: float,
) -> TrainingResult:
    stages = StageDirectory(run)
    is_staged = bool(request.method) or stages.exists()
    # Validate the request before importing TensorFlow, and before writing to the run.
    is_finished = False
    if is_staged:
        check_stage_request(stages, request)
    if record := run.find_record():
        training = create_resume_request(stages, request) if is_staged else request.training
        resumed_record = apply_resume_request(run, record, training)
        needs_mirror = needs_mirror_update(run, record, training.options)
        is_finished = not needs_mirror and is_run_complete(run, resumed_record)
    elif not is_staged:
        check_new_request(request.training)

    if not is_finished:
        from nmt_core.runtime.tensorflow import use_tensorflow
        from nmt_core.training.devices import find_devices
        from nmt_core.training.trainer import TrainingControl

        routine = RoutineConfig().with_options(request.training.options)
        control = TrainingControl(start_time, Event(), callback_runner, show_progress)
        with use_tensorflow(routine.device):
            devices = find_devices(routine, run.path.parent)
            train_and_export = partial(_train_and_export, devices)
            if is_staged:
                runner = StageRunner(stages, request, devices, control, train_and_export)
                is_finished = runner.run_stages()
            else:
                with run.acquire_lock() if devices.is_chief else nullcontext():
                    is_finished = train_and_export(run, request.training, control)
    callback_runner.raise_deferred_error()
    return TrainingResult(run.path, is_finished, read_metrics(run.metrics))


def _train_and_export(
    devices: Devices, run: RunDirectory, request: TrainingRequest, control: TrainingControl
) -> bool:
    """Restore, train, export and mirror `run`, and return whether it is finished.

    The chief holds the lock of `run`.
    """
    from nmt_core.training.session import train_run

    with ExitStack() as stack:
        record, mirror, is_finished = None, None, False
        if devices.is_chief:
            record = run.find_record()  # Another trainer may have changed it before the lock.
            if mirror := open_mirror(run, record, request):
                stack.enter_context(closing(mirror))
                record = run.find_record()  # It may have been restored from the mirror.
            record, is_finished = initialize_run(run, record, request, mirror, devices.on_gpu)
        # The other workers wait here for the chief.
        is_finished = bool(devices.all_reduce_max(is_finished)[0])
        if not is_finished:
            if mirror:
                mirror.start_upload()  # The uploaded record reserves the mirror for this run.
            with handle_stop_signals(control.stop_event):
                record = record or run.read_record()
                progress = train_run(run, record, devices, mirror, control, request.warm_start_path)
            is_finished = progress.finished
            if is_finished and devices.is_chief and not control.stop_event.is_set():
                _export_best_model(run, select_text_rules(run, record))
        if mirror:
            mirror.upload_run()
    return is_finished


def _export_best_model(run: RunDirectory, record: RunRecord) -> None:
    try:
        from nmt_core.exporting.api import export

        collect_graphs()
        log.info("Exporting the best model, for fast translation.")
        export(run, run.export)
    except Exception as error:  # The checkpoints are intact, and TensorFlow translates from them.
        log.warning("The export failed, so translation will be slower: %s", error)
    else:  # Searching with the export needs no further TensorFlow trace.
        calibrate_run(run, record)
