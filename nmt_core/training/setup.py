"""Validates a training request, and creates or reopens its run directory."""

import logging
import uuid

from msgspec.structs import replace

from nmt_core.artifacts.checkpoints import MODEL_ARCHIVE, TRAINING_ARCHIVE
from nmt_core.artifacts.exports import has_current_export
from nmt_core.artifacts.mirror import Mirror
from nmt_core.artifacts.records import FORMAT_VERSION
from nmt_core.artifacts.run_directory import RunDirectory, RunRecord
from nmt_core.artifacts.versions import append_versions
from nmt_core.config.defaults import resolve_auto_options, resolve_fine_tuning_options
from nmt_core.config.merging import (
    describe_resume_conflicts,
    merge_resume_options,
    select_corpus_options,
)
from nmt_core.config.options import Config, format_flag
from nmt_core.corpus.prepare import check_corpus_path
from nmt_core.corpus.prepared import PreparedCorpus
from nmt_core.corpus.selection import describe_dropped_pairs
from nmt_core.errors import UserError, raise_user_error_if
from nmt_core.training.base_model import check_base_languages, find_recorded_base
from nmt_core.training.card import create_model_card
from nmt_core.training.corpus import adopt_corpus, create_batch_plan, obtain_corpus
from nmt_core.training.mirroring import attach_mirror
from nmt_core.training.schedule import Schedule
from nmt_core.training.training_request import TrainingRequest
from nmt_core.training.validation import MAX_DEV_PAIRS

log = logging.getLogger(__name__)


def check_new_request(request: TrainingRequest) -> None:
    """Raise `UserError` for a missing file or incompatible options, before the corpus is read."""
    for path in request.paths:
        check_corpus_path(path)
    options = request.new_run_options
    Config().with_options({**resolve_auto_options(0, False, options), **options})


def apply_resume_request(
    run: RunDirectory, record: RunRecord, request: TrainingRequest
) -> RunRecord:
    """Return `record` with the limits and routine of `request`, and reject any other change."""
    if conflicts := describe_resume_conflicts(record.config, request.options):
        raise UserError(
            f"{run.path} was started with other settings: {conflicts}. "
            "Omit these options to resume it, or give --out a new directory."
        )
    if request.corpora and request.fingerprint != record.fingerprint:
        raise UserError(
            f"{run.path} was started on another corpus or dev set: the fingerprint was "
            f"{record.fingerprint[:12]} and is now {request.fingerprint[:12]}. "
            f"Give --out a new directory, with --init-from {run.path} to fine-tune this model."
        )
    return replace(record, config=merge_resume_options(record.config, request.options))


def is_run_complete(run: RunDirectory, record: RunRecord) -> bool:
    """Return, and log, whether `run` reached a limit of `record` and has a current export."""
    newest = next(iter(run.checkpoints.list_newest_first()), None)
    if not newest or not newest.progress.finished or not (corpus := run.find_corpus(record)):
        return False
    config = record.config
    schedule = Schedule(config, create_batch_plan(corpus, config).epoch_pairs)
    criterion = schedule.find_met_criterion(newest.progress)
    if criterion is None or not newest.is_intact(MODEL_ARCHIVE, TRAINING_ARCHIVE):
        return False
    if not has_current_export(run, record):  # Resuming takes no step, and then exports.
        return False
    limit = getattr(config.limits, criterion)
    log.info("%s is finished, at step %d.", run.path, newest.progress.step)
    log.info("To train further, raise %s from %g.", format_flag(criterion), limit)
    return True


def initialize_run(
    run: RunDirectory,
    stored_record: RunRecord | None,
    request: TrainingRequest,
    mirror: Mirror | None,
    on_gpu: bool,
) -> tuple[RunRecord, bool]:
    """Write the record of `run`, and return it and whether the run is already complete.

    The caller holds the run's lock. `stored_record` is None for a new run.
    """
    if stored_record is None:
        record, is_complete = _append_versions(run, _create_run(run, request, on_gpu)), False
    else:
        record = apply_resume_request(run, stored_record, request)
        if is_complete := is_run_complete(run, record):
            record = stored_record
        else:
            record = _relocate_base(run, record, request)
            record = _append_versions(run, _restore_corpus(run, record, request))
    record = attach_mirror(run, record, mirror)
    run.write_record(record)
    return record, is_complete


def _create_run(run: RunDirectory, request: TrainingRequest, on_gpu: bool) -> RunRecord:
    """Store the corpus and the tokenizers in `run`, and return its unwritten record."""
    options, base = request.new_run_options, request.base
    corpus_config = Config().with_options(select_corpus_options(options))
    corpus = obtain_corpus(run, request, corpus_config, request.inherited_tokenizers)
    if base:
        check_base_languages(base, corpus.directions, options)
    report = corpus.report
    log.info("%s pairs to train on, %s to validate on.", f"{report.train:,}", f"{report.dev:,}")
    if report.dropped:
        log.info("Dropped: %s.", describe_dropped_pairs(report.dropped))

    target_lengths = corpus.train.target.lengths
    target_token_count = int(target_lengths.sum()) + len(target_lengths)
    auto_options = resolve_auto_options(target_token_count, on_gpu, options)
    if base:
        dev_token_count = min(report.dev, MAX_DEV_PAIRS) * target_token_count // len(target_lengths)
        auto_options = {
            **auto_options,
            **resolve_fine_tuning_options(
                base.config.training, target_token_count, dev_token_count, on_gpu, options
            ),
        }
    if auto_options:
        flags = " ".join(f"{format_flag(name)} {value}" for name, value in auto_options.items())
        log.info("For %s target tokens, the defaults are %s.", f"{target_token_count:,}", flags)
    config = Config(selection=corpus.selection, text=corpus.text).with_options(
        {**auto_options, **options}
    )
    raise_user_error_if(
        config.training.reverse_epochs
        and (corpus.get_direction_tag(corpus.directions[0]) or not config.text.joint_vocabulary),
        f"--reverse-epochs {config.training.reverse_epochs:g} requires a joint vocabulary and a "
        "model of one direction, also in --init-from. Omit it, or use --both-directions.",
    )
    corpus.tokenizers.save(run.path / "tokenizers")
    return RunRecord(
        format=FORMAT_VERSION,
        identity=uuid.uuid4().hex,
        fingerprint=corpus.fingerprint,
        external_corpus_directory=_get_external_path(run, corpus),
        init_from=str(base.path.resolve()) if base else None,
        base_identity=base.identity if base else None,
        card=create_model_card(corpus, config.training.default_beam, base.card if base else None),
        config=config,
        corpus_rules_version=corpus.rules_version,
    )


def _relocate_base(run: RunDirectory, record: RunRecord, request: TrainingRequest) -> RunRecord:
    """Return `record` with the current path of its base model, if `run` still needs that model."""
    if run.checkpoints.list_newest_first():
        return record
    base = find_recorded_base(run, record, request.base_path)
    return replace(record, init_from=str(base.path.resolve())) if base else record


def _restore_corpus(run: RunDirectory, record: RunRecord, request: TrainingRequest) -> RunRecord:
    """Ensure that `run` has its corpus, and return `record` with the location of that corpus."""
    if corpus := run.find_corpus(record):
        corpus = adopt_corpus(run, corpus, record.config.selection.weights)
    else:
        raise_user_error_if(
            not request.corpora,
            f"The corpus of {run.path} is no longer in {run.get_corpus_directory(record)}. "
            "Give the DATA that the run was started with.",
        )
        # Without a size, the run's vocabulary is not extended.
        config = record.config.with_options({"vocabulary_size": None})
        tokenizers = run.load_tokenizers(record)
        corpus = obtain_corpus(run, request, config, tokenizers, record.corpus_rules_version)
    return replace(record, external_corpus_directory=_get_external_path(run, corpus))


def _append_versions(run: RunDirectory, record: RunRecord) -> RunRecord:
    step = next((checkpoint.progress.step for checkpoint in run.checkpoints.list_newest_first()), 0)
    return replace(record, version_history=append_versions(record.version_history, step))


def _get_external_path(run: RunDirectory, corpus: PreparedCorpus) -> str | None:
    return None if corpus.directory == run.corpus else str(corpus.directory.resolve())
