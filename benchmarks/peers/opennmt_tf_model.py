"""OpenNMT-tf's nearest model to the reference shape. It runs in that toolkit's environment."""

from opennmt import decoders, encoders, inputters, layers, models
from tensorflow import keras
from tensorflow_addons import seq2seq

WIDTH, DEPTH, DROPOUT = 256, 2, 0.3


def model() -> models.SequenceToSequence:
    """Build the model. OpenNMT-tf looks this function up by its name."""
    encoder = encoders.LSTMEncoder(DEPTH, WIDTH // 2, bidirectional=True, dropout=DROPOUT)
    decoder = decoders.AttentionalRNNDecoder(
        DEPTH,
        WIDTH,
        cell_class=keras.layers.LSTMCell,
        attention_mechanism_class=seq2seq.LuongAttention,
        bridge_class=layers.DenseBridge,
        dropout=DROPOUT,
    )
    embedders = inputters.WordEmbedder(WIDTH), inputters.WordEmbedder(WIDTH)
    tied = models.EmbeddingsSharingLevel.ALL
    return models.SequenceToSequence(*embedders, encoder, decoder, share_embeddings=tied)
