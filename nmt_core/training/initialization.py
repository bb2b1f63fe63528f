"""The initial weights of a run, and the mask of the tokens in its training softmax.

Many tokens of a joint vocabulary never occur in a target. Excluding them from the softmax makes
training faster. Their output bias gets no gradient, so it keeps its initial value.
"""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sentencepiece import SentencePieceProcessor, sentencepiece_model_pb2

from nmt_core.artifacts.checkpoints import Arrays
from nmt_core.config.options import Config
from nmt_core.corpus.store import SequenceStore
from nmt_core.model.seq2seq import Seq2Seq
from nmt_core.nn.parameters import assign_variables
from nmt_core.text.tokenizers import Tokenizer, Tokenizers
from nmt_core.text.tokens import EOS, FIRST_ORDINARY, FIRST_PLACEHOLDER, PAD
from nmt_core.training.base_model import open_base_model

EXCLUDED_TOKEN_BIAS = -30.0  # Inference uses the full softmax, where this gives probability ~0.
OUTPUT_BIAS_KEY = "decoder/bias"
OUTPUT_MASK_KEY = "output_mask"  # in a checkpoint's training archive


def initialize_weights(
    model: Seq2Seq, targets: SequenceStore, config: Config, pretrained_weights: Arrays | None
) -> NDArray[np.bool_]:
    """Initialize the output bias from unigram frequencies, and load any pretrained weights.

    Args:
        model: A randomly initialized model, which is modified in place.
        targets: The target side of the training corpus.
        config: With `full_softmax` or `reverse_epochs`, the mask includes all tokens. With
            `augmentation`, it includes the placeholders, which augmentation inserts into targets.
        pretrained_weights: Weights to fine-tune, by checkpoint key, in the shapes of `model`.

    Returns:
        The output mask [V]: true for the tokens that occur in `targets` or were trained before.
    """
    output_bias = model.decoder.output_bias
    has_all_tokens = config.training.full_softmax or config.training.reverse_epochs > 0
    token_counts = targets.count_tokens(model.decoder.vocabulary_size) + has_all_tokens
    if config.training.augmentation and config.text.tokenizer == "subword":
        token_counts[FIRST_PLACEHOLDER:FIRST_ORDINARY] += 1
    token_counts[[PAD, EOS]] = 1, len(targets)
    output_mask = token_counts > 0
    log_frequencies = np.log(np.maximum(token_counts, 1) / token_counts.mean())
    initial_bias = np.where(output_mask, log_frequencies, EXCLUDED_TOKEN_BIAS).astype(np.float32)
    output_bias.assign(initial_bias)
    if pretrained_weights:
        assign_variables(model.get_weights(), pretrained_weights)
        is_trained = find_trained_tokens(output_bias.numpy())
        output_bias.assign(np.where(is_trained, output_bias, initial_bias))
        output_mask |= is_trained
    return output_mask


def load_warm_start(path: Path, model: Seq2Seq, tokenizers: Tokenizers) -> Arrays:
    """Return the weights at `path` without their output bias, which is for another language."""
    base = open_base_model(path)
    weights = extend_vocabulary(base.load_weights(), base.tokenizers, model, tokenizers)
    return weights | {OUTPUT_BIAS_KEY: np.full_like(weights[OUTPUT_BIAS_KEY], EXCLUDED_TOKEN_BIAS)}


def extend_vocabulary(
    base_weights: Arrays, base_tokenizers: Tokenizers, model: Seq2Seq, tokenizers: Tokenizers
) -> Arrays:
    """Return `base_weights` with a row for each token that `tokenizers` adds to `base_tokenizers`.

    A new subword gets the mean of the rows of the pieces that spelled it. A new word or character
    keeps its random row in `model`. The output bias marks all new tokens as untrained.
    The result has the layers of `model`, and those that the base lacks keep their random weights.
    """
    weights = {}
    for key, variable in model.get_weights().items():
        weights[key] = weight = base_weights.get(key, variable.numpy())
        if len(weight) == variable.shape[0]:
            continue
        base, extended = base_tokenizers.source, tokenizers.source
        if key.startswith("decoder/"):
            base, extended = base_tokenizers.target, tokenizers.target
        new_rows = variable.numpy()[base.size : extended.size]
        if key == OUTPUT_BIAS_KEY:
            new_rows[:] = EXCLUDED_TOKEN_BIAS
        elif tokenizers.config.tokenizer == "subword":
            new_rows[:] = [weight[ids].mean(0) for ids in _encode_new_pieces(base, extended)]
        # In the input matrix of a one-hot decoder, the rows of input feeding follow the tokens.
        weights[key] = np.insert(weight, base.size, new_rows, axis=0)
    return weights


def _encode_new_pieces(base: Tokenizer, extended: Tokenizer) -> list[list[int]]:
    """Return the IDs in `base` that spell each piece that `extended` adds."""
    proto = sentencepiece_model_pb2.ModelProto.FromString(base.model)  # type: ignore[attr-defined]
    # Only a piece that starts a word has a leading space, and it contains that space itself.
    proto.normalizer_spec.add_dummy_prefix = False
    processor = SentencePieceProcessor(model_proto=proto.SerializeToString())
    return [processor.encode(piece) for piece in extended.tokens[base.size :]]


def find_trained_tokens(averaged_output_bias: NDArray[np.float32]) -> NDArray[np.bool_]:
    """Infer the output mask [V] of a model of which only the averaged weights are available."""
    return ~np.isclose(averaged_output_bias, EXCLUDED_TOKEN_BIAS)  # Averaging adds rounding error.


def migrate_training_state(arrays: Arrays) -> Arrays:
    """Add the output mask to a training archive that has none, deriving it from the output bias."""
    if OUTPUT_MASK_KEY in arrays:
        return arrays
    return arrays | {OUTPUT_MASK_KEY: arrays[f"weight/{OUTPUT_BIAS_KEY}"] != EXCLUDED_TOKEN_BIAS}
