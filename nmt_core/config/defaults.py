"""Resolves the options declared `auto`, from the corpus size and the device, when a run starts."""

import math
from typing import NamedTuple

from nmt_core.config.options import Options, TrainingConfig


class SizePreset(NamedTuple):
    max_target_tokens: float  # in the corpus
    width: int
    layer_count: int
    batch_tokens: int
    dropout: float


SIZE_PRESETS = [
    SizePreset(100_000, 128, 2, 1024, 0.3),
    SizePreset(1_000_000, 256, 2, 2048, 0.3),
    SizePreset(10_000_000, 512, 2, 4096, 0.2),
    SizePreset(200_000_000, 512, 2, 16384, 0.1),
    SizePreset(float("inf"), 1024, 4, 16384, 0.1),
]
# On a CPU, training time limits quality long before the capacity of this model does.
MAX_CPU_PRESET = SIZE_PRESETS[1]
# A GPU accelerates the compiled update far more than validation, which is not compiled.
GPU_VALIDATION_INTERVAL_FACTOR = 4

# Fine-tuning on at most this many target tokens, such as a translation memory, takes a few hundred
# steps. A larger corpus gets the defaults of a new model, at half the base's learning rate.
MAX_SMALL_FINE_TUNING_TOKENS = 1_000_000
SMALL_FINE_TUNING_OPTIONS: Options = {
    "learning_rate": 0.001,  # an upper bound
    "batch_tokens": 1024,
    "warmup_steps": 20,
    "weight_decay": 0.0,  # Decay would erase what the corpus does not teach again.
    "dropout": 0.2,
    "dropout_epochs": 3.0,  # A trained model overfits from the second epoch on.
}
# Validating a token costs about as much as training on one, so this bounds validation to a tenth.
MIN_TRAINED_TOKENS_PER_DEV_TOKEN = 10


def resolve_auto_options(
    target_token_count: int, on_gpu: bool, explicit_options: Options
) -> Options:
    """Return the value of each `auto` option that is not in `explicit_options`.

    Args:
        target_token_count: The size of the training corpus.
        on_gpu: Whether the run trains on a GPU.
        explicit_options: The options that the user set.
    """
    preset = next(
        preset for preset in SIZE_PRESETS if target_token_count <= preset.max_target_tokens
    )
    if not on_gpu and preset.max_target_tokens > MAX_CPU_PRESET.max_target_tokens:
        preset = MAX_CPU_PRESET._replace(dropout=preset.dropout)
    # Either width, given alone, sets both.
    width = (
        explicit_options.get("hidden_size")
        or explicit_options.get("embedding_size")
        or preset.width
    )
    steps_per_epoch = max(
        1, target_token_count / explicit_options.get("batch_tokens", preset.batch_tokens)
    )
    validation_interval = 100 * min(max(round(steps_per_epoch / 40), 3), 20)
    auto_options = {
        "hidden_size": width,
        "embedding_size": width,
        "encoder_layers": preset.layer_count,
        "decoder_layers": preset.layer_count,
        "batch_tokens": preset.batch_tokens,
        "dropout": preset.dropout,
        # At the default learning rate, the decay's time constant is then about six epochs.
        "weight_decay": round(min(max(40 / steps_per_epoch, 0.05), 0.5), 2),
        "validate_every": validation_interval * (GPU_VALIDATION_INTERVAL_FACTOR if on_gpu else 1),
    }
    return {name: value for name, value in auto_options.items() if name not in explicit_options}


def resolve_fine_tuning_options(
    base_config: TrainingConfig,
    target_token_count: int,
    dev_token_count: int,
    on_gpu: bool,
    explicit_options: Options,
) -> Options:
    """Return the defaults of fine-tuning, which override those of `resolve_auto_options`.

    Args:
        base_config: The training options of the model that is fine-tuned.
        target_token_count: The size of the training corpus.
        dev_token_count: The number of target tokens that one validation covers.
        on_gpu: Whether the run trains on a GPU.
        explicit_options: The options that the user set, which the result omits.
    """
    learning_rate, options = base_config.learning_rate / 2, {}
    if target_token_count <= MAX_SMALL_FINE_TUNING_TOKENS:
        options = dict(SMALL_FINE_TUNING_OPTIONS)
        learning_rate = min(learning_rate, options["learning_rate"])
        batch_tokens = explicit_options.get("batch_tokens", options["batch_tokens"])
        min_interval = MIN_TRAINED_TOKENS_PER_DEV_TOKEN * dev_token_count / batch_tokens
        interval = max(100, 50 * math.ceil(min_interval / 50))
        options["validate_every"] = interval * (GPU_VALIDATION_INTERVAL_FACTOR if on_gpu else 1)
    options["learning_rate"] = learning_rate
    return {name: value for name, value in options.items() if name not in explicit_options}
