"""Starts or resumes a staged run: the reverse model if any, translation, then the final model."""

import logging
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from nmt_core.artifacts.records import FORMAT_VERSION
from nmt_core.artifacts.run_directory import RunDirectory
from nmt_core.config.back_translation import BackTranslationConfig
from nmt_core.config.options import Config, LimitsConfig, format_flag
from nmt_core.corpus.prepare import check_corpus_path
from nmt_core.errors import raise_user_error_if
from nmt_core.training.setup import check_new_request
from nmt_core.training.signals import handle_stop_signals
from nmt_core.training.stages.back_translation import BackTranslation, write_back_translation_inputs
from nmt_core.training.stages.corpus_translation import translate_chunks, write_synthetic_corpus
from nmt_core.training.stages.distillation import Distillation, write_distillation_inputs
from nmt_core.training.stages.input_selection import check_monolingual_file, describe_counts
from nmt_core.training.stages.layout import Method, StageDirectory, StageRecord
from nmt_core.training.stages.mirror import StageMirror, open_stage_mirror
from nmt_core.training.stages.request import (
    StageRequest,
    apply_stage_resume,
    check_stored_corpus,
    restore_training_request,
    select_mutable_options,
)
from nmt_core.training.training_request import TrainingRequest

if TYPE_CHECKING:  # Importing these loads TensorFlow.
    from nmt_core.training.devices import Devices
    from nmt_core.training.trainer import TrainingControl

log = logging.getLogger(__name__)

# The fractions of --max-minutes at which the reverse model and the translation must end.
REVERSE_DEADLINE, TRANSLATION_DEADLINE = 0.25, 0.5
LATE_START_FRACTION = 0.7  # Startup and the reverse model's export can exceed a short limit.

# Trains and exports a run whose lock the chief holds, and returns whether it is finished.
type RunTrainer = Callable[[RunDirectory, TrainingRequest, TrainingControl], bool]


def check_stage_request(stages: StageDirectory, request: StageRequest) -> None:
    """Raise `UserError` if `request` can neither start nor resume `stages`. This only reads."""
    run, training = stages.run, request.training
    for path in request.monolingual_paths:
        check_monolingual_file(path, training.options.get("encoding"))
    for option in "both_directions", "multilingual":
        raise_user_error_if(
            training.options.get(option),
            f"{format_flag(option)} trains several directions, but --monolingual and `nmt distill` "
            f"train one. Omit {format_flag(option)}.",
        )
    if stages.exists():
        _resume_record(stages, request)
        return
    raise_user_error_if(
        run.exists(),
        f"{run.path} was started without {request.method}. Give --out a new directory.",
    )
    for path in training.paths:
        check_corpus_path(path)
    if request.method is Method.BACK_TRANSLATION:
        raise_user_error_if(
            not training.corpora, "--monolingual requires DATA. Give the corpus to train on."
        )
        check_new_request(training)


def create_resume_request(stages: StageDirectory, request: StageRequest) -> TrainingRequest:
    """Return the request that resumes the final model. Its run record has its fixed options."""
    run, record = stages.run, _resume_record(stages, request)
    stored = restore_training_request(record, {})
    options = select_mutable_options(request.training.options)
    if record.method is Method.DISTILLATION:
        return replace(Distillation(stages, record, stored).create_final_request(), options=options)
    if run.has_corpus(run.read_record()):
        stored = replace(stored, corpora=[], dev_paths=[])
    else:
        check_stored_corpus(run, record, stored)
    return BackTranslation(stages, record, stored).add_stage_outputs(options)


class StageRunner:
    """Runs the stages on every worker. Only the chief writes, and the others wait for it."""

    def __init__(
        self,
        stages: StageDirectory,
        request: StageRequest,
        devices: Devices,
        control: TrainingControl,
        train_run: RunTrainer,
    ) -> None:
        self._stages, self._request, self._devices = stages, request, devices
        self._control, self._train_run = control, train_run
        self._mirror: StageMirror | None = None
        # `time.monotonic()` at which the run would have started, had it never been interrupted.
        self._origin_time = control.start_time

    def run_stages(self) -> bool:
        """Run the unfinished stages, and return whether the final model is finished."""
        stages, run = self._stages, self._stages.run
        with ExitStack() as stack:
            if self._devices.is_chief:
                # The first lock on a new directory deletes it after a `UserError`, which is right
                # for a rejected request only. A second lock therefore covers the stages.
                with run.acquire_lock():
                    self._open_stages(stack)
                stack.enter_context(run.acquire_lock())
                self._upload_stages(is_required=True)
            stack.enter_context(handle_stop_signals(self._control.stop_event))
            has_checkpoint = self._devices.is_chief and run.checkpoints.list_newest_first()
            if not self._broadcast_flag(has_checkpoint) and not self._generate_corpus():
                self._upload_stages(is_required=True)
                return False
            if self._broadcast_flag(self._devices.is_chief and run.exists()):
                request = create_resume_request(stages, self._request)
            else:
                request = self._create_final_request()
            self._broadcast_flag(False)  # Each worker has its request before the chief writes.
            return self._train_stage(run, request, self._mirror.location if self._mirror else None)

    def _open_stages(self, stack: ExitStack) -> None:
        stages, request = self._stages, self._request
        if mirror := open_stage_mirror(stages, request):
            self._mirror = stack.enter_context(closing(mirror))
        record = (
            _resume_record(stages, request) if stages.exists() else _create_record(stages, request)
        )
        stages.write_record(record)
        stages.update_record(
            mirror=mirror.location if mirror else None,
            mirror_owner=str(stages.run.path.resolve()) if mirror else None,
        )
        self._origin_time -= record.seconds

    def _generate_corpus(self) -> bool:
        """Write the synthetic corpus, and return False if a stop was requested first."""
        method = self._open_method()
        if isinstance(method, BackTranslation) and not self._train_reverse_model(method):
            return False
        if self._devices.is_chief and self._stages.read_record().synthetic_pair_count is None:
            self._translate_inputs(method)
        return not self._broadcast_flag(self._control.stop_event.is_set())

    def _train_reverse_model(self, method: BackTranslation) -> bool:
        stages, reverse, is_chief = self._stages, self._stages.reverse, self._devices.is_chief
        record = stages.read_record()
        if is_chief:
            method.open_corpus()
        self._broadcast_flag(False)
        request = method.create_reverse_request(self._devices.on_gpu)
        options = dict(request.options)
        if record.is_reverse_finished:
            # It is at most restored or mirrored. New limits would change the remaining samples.
            options = {k: v for k, v in options.items() if k not in LimitsConfig.__struct_fields__}
        elif options.get("max_minutes"):
            options["max_minutes"] *= REVERSE_DEADLINE
        log.info("Stage 1: the reverse model, in %s.", reverse.path)
        with ExitStack() as stack:
            if is_chief:
                stack.enter_context(reverse.acquire_lock())
            location = self._mirror.reverse_location if self._mirror else None
            is_finished = self._train_stage(reverse, replace(request, options=options), location)
        # A stop request after the last step skips the export, which the translation needs.
        if self._broadcast_flag(not is_finished or self._control.stop_event.is_set()):
            return False
        if is_chief and not record.is_reverse_finished:
            seconds = reverse.checkpoints.list_newest_first()[0].progress.seconds
            self._origin_time = min(self._origin_time, time.monotonic() - seconds)
            self._save_progress(is_reverse_finished=True)
        return True

    def _translate_inputs(self, method: BackTranslation | Distillation) -> None:
        stages = self._stages
        record = stages.read_record()
        max_minutes = record.options.get("max_minutes")
        log.info("Translating %s.", stages.inputs)
        for _ in translate_chunks(stages, method):
            seconds = self._save_progress()
            if self._control.stop_event.is_set():
                return
            if max_minutes and seconds >= 60 * max_minutes * TRANSLATION_DEADLINE:
                break
        pair_count, dropped = write_synthetic_corpus(stages, method)
        dropped.update(record.dropped)
        log.info("%s synthetic pairs are in %s.", f"{pair_count:,}", stages.path)
        if dropped:
            log.info("Dropped lines: %s.", describe_counts(dropped))
        self._save_progress(synthetic_pair_count=pair_count, dropped=dict(dropped))

    def _create_final_request(self) -> TrainingRequest:
        log.info("Last stage: the final model, in %s.", self._stages.run.path)
        record = self._stages.read_record()
        max_minutes = record.options.get("max_minutes")
        if max_minutes and record.seconds > 60 * max_minutes * LATE_START_FRACTION:
            log.warning(
                "The earlier stages took %.1f of --max-minutes %g, so the final model will be "
                "undertrained. Resume with a higher --max-minutes to train it further.",
                record.seconds / 60,
                max_minutes,
            )
        return self._open_method().create_final_request()

    def _open_method(self) -> BackTranslation | Distillation:
        record = self._stages.read_record()
        request = restore_training_request(record, self._request.training.options)
        method = Distillation if record.method is Method.DISTILLATION else BackTranslation
        return method(self._stages, record, request)

    def _train_stage(self, run: RunDirectory, request: TrainingRequest, mirror: str | None) -> bool:
        """Train `run`. Its `Progress.seconds` include the earlier stages, so its limit does too."""
        control = self._control
        if not run.checkpoints.list_newest_first():
            control = control._replace(start_time=self._origin_time)
        if run is not self._stages.run:
            control = control._replace(on_metrics=lambda _: False)
        return self._train_run(
            run, replace(request, options={**request.options, "mirror": mirror}), control
        )

    def _save_progress(self, **changes: Any) -> float:
        """Store `changes` and the elapsed seconds in the record, and return the latter."""
        seconds = time.monotonic() - self._origin_time
        self._stages.update_record(seconds=seconds, **changes)
        self._upload_stages(is_required=False)
        return seconds

    def _upload_stages(self, is_required: bool) -> None:
        if self._mirror:
            self._mirror.upload_stages(is_required)

    def _broadcast_flag(self, flag: object) -> bool:
        """Wait for all workers, and return whether `flag` is true for any."""
        return bool(self._devices.all_reduce_max(bool(flag))[0])


def _resume_record(stages: StageDirectory, request: StageRequest) -> StageRecord:
    run_record = stages.run.find_record()
    config = run_record.config if run_record else Config()
    return apply_stage_resume(stages.run.path, stages.read_record(), config, request)


def _create_record(stages: StageDirectory, request: StageRequest) -> StageRecord:
    """Write the inputs of the stages, and return the record that commits them."""
    assert request.method
    stages.path.mkdir(exist_ok=True)
    fields = request.get_stored_arguments()
    if request.method is Method.DISTILLATION:
        dropped, student_fields = write_distillation_inputs(stages, request)
        fields |= student_fields
    else:
        dropped = write_back_translation_inputs(stages, request)
    default_temperature = BackTranslationConfig().monolingual_temperature
    return StageRecord(
        format=FORMAT_VERSION,
        identity=uuid.uuid4().hex,
        method=request.method,
        digests=request.digests,
        temperature=default_temperature if request.temperature is None else request.temperature,
        dropped=dict(dropped),
        **fields,
    )
