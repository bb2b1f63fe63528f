"""The stacked recurrent decoder. Training, scoring, search and export all call `Decoder.step`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from nmt_core.config.options import ModelConfig
from nmt_core.model.blocks import Block
from nmt_core.model.encoder import EncoderOutput
from nmt_core.nn.attention import ATTENTION_TYPES, AttentionMemory
from nmt_core.nn.backends import LOOP_BACKEND, RnnBackend
from nmt_core.nn.cells import CELL_TYPES, CellState
from nmt_core.nn.layers import NO_DROPOUT, Dropout, Embedding, LayerNorm, Linear
from nmt_core.nn.parameters import Layer, ParameterRole
from nmt_core.nn.shapes import apply_to_rows, get_shape
from nmt_core.runtime.tensorflow import tf

# Without attention, the memory is () rather than None, which tf.while_loop cannot carry.
type DecoderMemory = AttentionMemory | tuple[()]


class DecoderState(NamedTuple):
    """The recurrent state. Every tensor is [N, H]."""

    cell_states: tuple[CellState, ...]  # one per layer
    # (previous output,) with input feeding, (final encoder state,) with repeat vector, else ().
    auxiliary_inputs: tuple[tf.Tensor, ...]


class DecoderOutput(NamedTuple):
    outputs: tf.Tensor  # [N, H] or [T, N, H], before the output projection
    state: DecoderState
    attention_weights: tf.Tensor | None  # [B, heads, queries, S]; None without attention


class DecoderLayer(Block):
    def __init__(self, rng: Generator, config: ModelConfig, input_size: int) -> None:
        super().__init__(config)
        cell_type = CELL_TYPES[config.cell]
        self.cell = self.add_layer("cell", cell_type(rng, input_size, config.hidden_size))

    def __call__(
        self, x: tf.Tensor, state: CellState, dropout: Dropout, backend: RnnBackend
    ) -> tuple[tf.Tensor, CellState]:
        """Return the outputs [..., H] and the next state for `x`, [N, E] or [T, N, E]."""
        outputs, state = self.cell(self.normalize_input(x, backend), state, backend)
        return self.apply_dropout_and_residual(x, outputs, dropout, backend), state


class AttentionLayer(Block):
    """Adds the projected context to `x` if residual, else computes `tanh(W @ [x; context])`."""

    output_scale = 1.0

    def __init__(self, rng: Generator, config: ModelConfig) -> None:
        super().__init__(config)
        hidden_size, attention_type = config.hidden_size, ATTENTION_TYPES[config.attention]
        head_count = config.heads if config.attention == "multi-head" else 1
        self.attention = self.add_layer("attend", attention_type(rng, hidden_size, head_count))
        input_size = hidden_size if config.residual else 2 * hidden_size
        self.context_projection = self.add_layer("combine", Linear(rng, input_size, hidden_size))

    def __call__(
        self, x: tf.Tensor, memory: AttentionMemory, dropout: Dropout, backend: RnnBackend
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Return the outputs, shaped like `x`, and the attention weights [B, heads, queries, S]."""
        context, weights = self.attention(self.normalize_input(x, backend), memory, backend)
        if self.layer_norm:
            outputs = self.context_projection(context, backend)
        else:
            concatenated = tf.concat([x, context], x.shape.rank - 1)  # tf2onnx rejects axis -1.
            outputs = tf.tanh(self.context_projection(concatenated, backend))
        return self.apply_dropout_and_residual(x, outputs, dropout, backend), weights


class Decoder(Layer):
    """`config.decoder_layers` recurrent layers, attention and the output projection."""

    def __init__(
        self, rng: Generator, config: ModelConfig, embedding: Embedding, vocabulary_size: int
    ) -> None:
        """`embedding` is the target embedding, and the output weights if embeddings are tied."""
        super().__init__()
        self.config = config
        self.vocabulary_size = vocabulary_size
        hidden_size = config.hidden_size
        self.embedding = None if config.repeat_vector else self.add_layer("embed", embedding)
        input_size = hidden_size
        if not config.repeat_vector:
            input_size = embedding.output_size + hidden_size * config.input_feeding
        input_sizes = [input_size] + [hidden_size] * (config.decoder_layers - 1)
        self.layers = self.add_layers(
            "layers", [DecoderLayer(rng, config, size) for size in input_sizes]
        )
        self.attention_layer = None
        if config.attention != "none":
            self.attention_layer = self.add_layer("attention", AttentionLayer(rng, config))
        self.final_layer_norm = (
            self.add_layer("norm", LayerNorm(hidden_size)) if config.residual else None
        )
        self.output_embedding = self.add_layer(
            "unembed",
            embedding if config.tie_embeddings else Embedding(rng, vocabulary_size, hidden_size),
        )
        self.output_bias = self.add_parameter(
            "bias", np.zeros(vocabulary_size), ParameterRole.VECTOR
        )

    def initialize_state(
        self, encoder_output: EncoderOutput, backend: RnnBackend = LOOP_BACKEND
    ) -> tuple[DecoderState, DecoderMemory]:
        """Return the initial state, with one row per sentence, and the attention memory."""
        outputs, final_states, sequence_mask = encoder_output
        batch_size, dtype = get_shape(sequence_mask)[1], outputs.dtype
        if self.config.bridge:
            cell_states = final_states[-len(self.layers) :]
        else:
            cell_states = [layer.cell.create_zero_state(batch_size, dtype) for layer in self.layers]
        auxiliary_inputs: tuple[tf.Tensor, ...] = ()
        if self.config.repeat_vector:
            auxiliary_inputs = (final_states[-1][0],)
        elif self.config.input_feeding:
            auxiliary_inputs = (tf.zeros([batch_size, self.config.hidden_size], dtype),)
        memory: DecoderMemory = ()
        if self.attention_layer:
            memory = self.attention_layer.attention.build_memory(outputs, sequence_mask, backend)
        return DecoderState(tuple(cell_states), auxiliary_inputs), memory

    def embed_inputs(self, token_ids: tf.Tensor, state: DecoderState) -> tf.Tensor:
        """Return the inputs [..., E] of `step` for the previous `token_ids`, [N] or [T, N].

        With `config.repeat_vector`, every input is the final encoder state.
        """
        if self.embedding:
            return self.embedding(token_ids, state.cell_states[0][0].dtype)
        (encoder_state,) = state.auxiliary_inputs
        return tf.broadcast_to(encoder_state, [*get_shape(token_ids), encoder_state.shape[-1]])

    def step(
        self,
        inputs: tf.Tensor,
        state: DecoderState,
        memory: Any,
        dropout: Dropout = NO_DROPOUT,
        backend: RnnBackend = LOOP_BACKEND,
    ) -> DecoderOutput:
        """Run all layers.

        Args:
            inputs: One time step [N, E] or, without input feeding, a sequence [T, N, E].
            state: The previous state.
            memory: The attention memory of B sentences. N must be a multiple of B, with the
                hypotheses of each sentence in consecutive rows.
            dropout: Applied to each layer's output.
            backend: Executes the ops.
        """
        x = tf.concat([inputs, *state.auxiliary_inputs], 1) if self.config.input_feeding else inputs
        cell_states, attention_weights = [], None
        for index, layer in enumerate(self.layers):
            x, cell_state = layer(x, state.cell_states[index], dropout.fold_in(index), backend)
            cell_states.append(cell_state)
            if self.attention_layer and index == self.config.attention_layer_index:
                attention_dropout = dropout.fold_in(len(self.layers))
                x, attention_weights = self.attention_layer(x, memory, attention_dropout, backend)
        outputs = self.final_layer_norm(x, backend) if self.final_layer_norm else x
        auxiliary_inputs = (outputs,) if self.config.input_feeding else state.auxiliary_inputs
        next_state = DecoderState(tuple(cell_states), auxiliary_inputs)
        return DecoderOutput(outputs, next_state, attention_weights)

    def decode_sequence(
        self,
        inputs: tf.Tensor,
        state: DecoderState,
        memory: Any,
        dropout: Dropout = NO_DROPOUT,
        backend: RnnBackend = LOOP_BACKEND,
    ) -> tf.Tensor:
        """Return the outputs [T, B, H] for the teacher-forced `inputs` [T, B, E]."""
        if not self.config.input_feeding:
            return self.step(inputs, state, memory, dropout, backend).outputs

        # Additive attention uses its keys outside a matmul, so the fused scan can differentiate
        # them only as part of the loop state.
        carried_memory = {"keys": memory.keys} if self.config.attention == "additive" else {}

        def step(step_inputs: Any, loop_state: Any, backend: RnnBackend) -> tuple[tf.Tensor, Any]:
            (x, time), (state, carried_memory) = step_inputs, loop_state
            step_memory = memory._replace(**carried_memory)
            result = self.step(x, state, step_memory, dropout.fold_in(time), backend)
            return result.outputs, (result.state, carried_memory)

        time_steps = tf.range(get_shape(inputs)[0])
        return backend.scan_sequence(step, (inputs, time_steps), (state, carried_memory))[0]

    def get_output_parameters(
        self, token_ids: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Return the output weights [U, H] and bias [U] of `token_ids` [U], by default of all."""
        weights, bias = self.output_embedding.table, self.output_bias
        if token_ids is None:
            return weights, bias
        return tf.gather(weights, token_ids), tf.gather(bias, token_ids)

    def build_output_projection(
        self, token_ids: tf.Tensor | None = None, backend: RnnBackend = LOOP_BACKEND
    ) -> Callable[[tf.Tensor], tf.Tensor]:
        """Return a function from outputs [..., H] to the logits [..., U] of `token_ids` [U].

        By default it covers the whole vocabulary. The weights are gathered and transposed here,
        so call this outside a decoding loop.
        """
        weights, bias = self.get_output_parameters(token_ids)
        kernel = tf.transpose(weights)
        return lambda x: apply_to_rows(lambda rows: backend.apply_linear(rows, kernel, bias), x)
