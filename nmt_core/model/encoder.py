"""The stacked recurrent encoder."""

from typing import NamedTuple

from numpy.random import Generator

from nmt_core.config.options import ModelConfig
from nmt_core.model.blocks import Block
from nmt_core.nn.backends import LOOP_BACKEND, RnnBackend
from nmt_core.nn.cells import CELL_TYPES, CellState
from nmt_core.nn.layers import NO_DROPOUT, Dropout, LayerNorm
from nmt_core.nn.parameters import Layer
from nmt_core.runtime.tensorflow import tf


class EncoderOutput(NamedTuple):
    outputs: tf.Tensor  # [S, B, H]
    final_states: list[CellState]  # one per layer, of tensors [B, H]
    sequence_mask: tf.Tensor  # [S, B], false on padding


class EncoderLayer(Block):
    """A forward cell of size H or, if bidirectional, a forward and a backward one of size H / 2."""

    def __init__(self, rng: Generator, config: ModelConfig, input_size: int) -> None:
        super().__init__(config)
        direction_count = 2 if config.bidirectional else 1
        cell_type, cell_size = CELL_TYPES[config.cell], config.hidden_size // direction_count
        self.cells = self.add_layers(
            "cells", [cell_type(rng, input_size, cell_size) for _ in range(direction_count)]
        )

    def __call__(
        self, x: tf.Tensor, sequence_mask: tf.Tensor, dropout: Dropout, backend: RnnBackend
    ) -> tuple[tf.Tensor, CellState]:
        """Return the outputs [S, B, H] and the final state for `x` [S, B, input_size]."""
        inputs = self.normalize_input(x, backend)
        outputs, final_state = backend.unroll_layer(self.cells, inputs, sequence_mask)
        return self.apply_dropout_and_residual(x, outputs, dropout, backend), final_state


class Encoder(Layer):
    """`config.encoder_layers` recurrent layers over embeddings of size `input_size`."""

    def __init__(self, rng: Generator, config: ModelConfig, input_size: int) -> None:
        super().__init__()
        input_sizes = [input_size] + [config.hidden_size] * (config.encoder_layers - 1)
        self.layers = self.add_layers(
            "layers", [EncoderLayer(rng, config, size) for size in input_sizes]
        )
        self.final_layer_norm = (
            self.add_layer("norm", LayerNorm(config.hidden_size)) if config.residual else None
        )

    def __call__(
        self,
        embeddings: tf.Tensor,
        sequence_mask: tf.Tensor,
        dropout: Dropout = NO_DROPOUT,
        backend: RnnBackend = LOOP_BACKEND,
    ) -> EncoderOutput:
        """Encode source `embeddings` [S, B, E]. `sequence_mask` [S, B] is false on padding."""
        x, final_states = embeddings, []
        for index, layer in enumerate(self.layers):
            x, final_state = layer(x, sequence_mask, dropout.fold_in(index), backend)
            final_states.append(final_state)
        outputs = self.final_layer_norm(x, backend) if self.final_layer_norm else x
        return EncoderOutput(outputs, final_states, sequence_mask)
