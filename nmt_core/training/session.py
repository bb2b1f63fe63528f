"""Builds the model and the trainer of an initialized run, and runs them."""

import logging
from pathlib import Path

from nmt_core.artifacts.checkpoints import MODEL_ARCHIVE, TRAINING_ARCHIVE
from nmt_core.artifacts.mirror import Mirror
from nmt_core.artifacts.progress import Progress
from nmt_core.artifacts.run_directory import RunDirectory, RunRecord
from nmt_core.errors import UserError
from nmt_core.inference.tensorflow_engine import Network
from nmt_core.model.seq2seq import Seq2Seq
from nmt_core.runtime.tensorflow import tf
from nmt_core.training.base_model import find_recorded_base
from nmt_core.training.checkpoint_manager import CheckpointManager
from nmt_core.training.corpus import create_augment_function, create_batch_plan
from nmt_core.training.devices import Devices
from nmt_core.training.initialization import extend_vocabulary, initialize_weights, load_warm_start
from nmt_core.training.schedule import Schedule
from nmt_core.training.self_test import check_devices
from nmt_core.training.train_step import TrainStep
from nmt_core.training.trainer import Trainer, TrainingControl
from nmt_core.training.validation import Validator

log = logging.getLogger(__name__)


def train_run(
    run: RunDirectory,
    record: RunRecord,
    devices: Devices,
    mirror: Mirror | None,
    control: TrainingControl,
    warm_start_path: Path | None = None,
) -> Progress:
    """Train `run` from its newest checkpoint until it finishes or `control` stops it."""
    tokenizers, corpus = run.load_tokenizers(record), run.open_corpus(record)
    config = record.config
    if devices.on_gpu:  # A wrong result would otherwise show only as a poor model.
        log.info("%s", "\n".join(check_devices(devices)))
    model = Seq2Seq(config, tokenizers.source.size, tokenizers.target.size)
    output_mask = None  # A resumed run restores it from its checkpoint.
    if not run.checkpoints.list_newest_first():
        pretrained_weights = None
        if base := find_recorded_base(run, record):
            pretrained_weights = extend_vocabulary(
                base.load_weights(), base.tokenizers, model, tokenizers
            )
        elif warm_start_path:
            pretrained_weights = load_warm_start(warm_start_path, model, tokenizers)
        output_mask = initialize_weights(model, corpus.train.target, config, pretrained_weights)
    parameter_count = sum(weight.shape.num_elements() for weight in model.get_weights().values())
    log.info("Training %s parameters on %s.", f"{parameter_count:,}", devices)

    plan = create_batch_plan(corpus, config)
    train_step = TrainStep(model, config, devices, output_mask, corpus.train.target)
    averaged_weights = train_step.optimizer.get_averaged_weights()
    network = Network(model.with_weights(averaged_weights), tokenizers, record.card.length_ratio)
    validator = Validator(network, corpus, config.selection.max_length)
    archives = {MODEL_ARCHIVE: averaged_weights, TRAINING_ARCHIVE: train_step.get_training_state()}
    checkpoint_manager = CheckpointManager(
        run, archives, mirror, devices.is_chief, config.routine.save_minutes
    )
    schedule = Schedule(config, plan.epoch_pairs)
    progress = checkpoint_manager.restore_latest(schedule)
    devices.all_reduce_max(0)  # No checkpoint is written or pruned while a worker still reads.
    checkpoint_manager.start_writing(progress)
    augment_batch = create_augment_function(corpus, config, plan, train_step.get_output_mask())
    trainer = Trainer(
        routine=config.routine,
        devices=devices,
        schedule=schedule,
        plan=plan,
        augment_batch=augment_batch,
        train_step=train_step,
        validator=validator,
        checkpoint_manager=checkpoint_manager,
        progress=progress,
        control=control,
    )
    try:
        return trainer.run_loop()
    except (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError) as error:
        raise UserError(
            "Lost contact with another worker. Restart all workers to resume."
        ) from error
