"""Small TensorFlow models and random inputs shared by many tests."""

from string import ascii_lowercase

import numpy as np

from nmt_core.config.options import Config, TextConfig
from nmt_core.model import Seq2Seq
from nmt_core.text.tokens import EOS, FIRST_ORDINARY, PAD
from nmt_core.text.vocabulary import learn_tokenizers

VOCABULARY_SIZE = 30
NON_RESIDUAL = {"residual": False, "bridge": True}
INPUT_FEEDING = NON_RESIDUAL | {"input_feeding": True}
ARCHITECTURES = {
    "default": {},
    "reference": INPUT_FEEDING | {"attention": "general"},
    "additive-gru": INPUT_FEEDING | {"attention": "additive", "cell": "gru"},
    "dot-reversed": NON_RESIDUAL
    | {"attention": "dot", "bidirectional": False, "reverse_source": True},
    "one-hot-repeat": {
        "residual": False,
        "attention": "none",
        "repeat_vector": True,
        "embedding_size": 0,
        "tie_embeddings": False,
    },
}


def build_small_config(**options):
    return Config().with_options({"hidden_size": 16, "embedding_size": 16} | options)


def build_small_model(**options):
    """Return a model with noise added to its weights, so that each one affects the outputs."""
    model = Seq2Seq(build_small_config(**options), VOCABULARY_SIZE, VOCABULARY_SIZE)
    rng = np.random.default_rng(0)
    for weight in model.get_weights().values():
        weight.assign_add(rng.normal(0, 0.2, weight.shape).astype(np.float32))
    return model


def build_letter_tokenizers():
    """Return word tokenizers with VOCABULARY_SIZE tokens."""
    lines = [" ".join(ascii_lowercase[: VOCABULARY_SIZE - FIRST_ORDINARY])]
    return learn_tokenizers(lines, lines, TextConfig(tokenizer="word"))


def generate_token_ids(lengths, seed=0, end_with_eos=False):
    """Return random token IDs [len(lengths), max(lengths)], right-padded with PAD."""
    rng = np.random.default_rng(seed)
    token_ids = np.full((len(lengths), max(lengths)), PAD, np.int32)
    for row, length in zip(token_ids, lengths, strict=True):
        row[:length] = rng.integers(FIRST_ORDINARY, VOCABULARY_SIZE, length)
        if end_with_eos:
            row[length - 1] = EOS
    return token_ids
