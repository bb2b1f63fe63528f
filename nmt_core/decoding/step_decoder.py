"""The interface between the search and a model, for one `Seq2Seq` and for an ensemble."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from nmt_core.decoding.request import SearchRequest
from nmt_core.model.decoder import DecoderState
from nmt_core.model.seq2seq import Seq2Seq
from nmt_core.nn.attention import BeamLayout
from nmt_core.nn.backends import LOOP_BACKEND, RnnBackend
from nmt_core.runtime.tensorflow import tf


class InitialState(NamedTuple):
    """What a `StepDecoder` computes before the first step. The search does not interpret it."""

    state: Any  # nested tensors [B, ...], from which the search gathers one row per hypothesis
    context: Any  # nested tensors [B, ...], from which the search removes finished sentences
    constants: Any = ()  # any object, which the search passes to every step unchanged


class StepOutput(NamedTuple):
    log_probs: tf.Tensor  # [N, C], over each sentence's candidates
    state: Any  # with the structure of `InitialState.state`
    attention_weights: tf.Tensor  # [B * K, attention_width], or [B * K, 0] without attention


class StepDecoder(Protocol):
    """An autoregressive model."""

    def initialize_state(self, request: SearchRequest) -> InitialState:
        """Encode `request.source_ids`."""

    def decode_step(
        self, token_ids: tf.Tensor, state: Any, context: Any, constants: Any, layout: BeamLayout
    ) -> StepOutput:
        """Predict the next token from the previous `token_ids` [N], which start as GO.

        N counts the unfinished hypotheses, which `layout` assigns to the B unfinished sentences.
        """


class _Seq2SeqConstants(NamedTuple):
    request: SearchRequest
    output_projection: Callable[[tf.Tensor], tf.Tensor]
    attention_positions: tf.Tensor  # [attention_width]: encoder positions, in source order


@dataclass(frozen=True)
class Seq2SeqStepDecoder:
    """The `StepDecoder` of one model.

    Attributes:
        model: The model.
        use_shortlist: Whether to compute logits for the request's candidates only. If false,
            every sentence's candidates must be the whole vocabulary, in ID order.
        backend: Executes the ops.
    """

    model: Seq2Seq
    use_shortlist: bool = False
    backend: RnnBackend = LOOP_BACKEND

    def initialize_state(self, request: SearchRequest) -> InitialState:
        decoder, backend = self.model.decoder, self.backend
        encoder_output = self.model.encode(request.source_ids, backend=backend)
        state, memory = decoder.initialize_state(encoder_output, backend)
        output_ids = request.shortlist if self.use_shortlist else None
        output_projection = decoder.build_output_projection(output_ids, backend)
        attention_positions = tf.range(request.attention_width)
        if self.model.config.reverse_source:
            attention_positions = request.attention_width - 1 - attention_positions
        return InitialState(
            state=state,
            context=(memory, request.candidate_indices if self.use_shortlist else ()),
            constants=_Seq2SeqConstants(request, output_projection, attention_positions),
        )

    def decode_step(
        self,
        token_ids: tf.Tensor,
        state: DecoderState,
        context: Any,
        constants: _Seq2SeqConstants,
        layout: BeamLayout,
    ) -> StepOutput:
        decoder, request = self.model.decoder, constants.request
        memory, candidate_indices = context
        memory = memory and memory._replace(beam_layout=layout)
        inputs = decoder.embed_inputs(token_ids, state)
        outputs, state, weights = decoder.step(inputs, state, memory, backend=self.backend)
        logits = constants.output_projection(outputs)
        if self.use_shortlist:
            columns = tf.gather(candidate_indices, layout.sentence_indices)
            logits = tf.gather(logits, columns, batch_dims=1)
        if weights is None:
            weights = tf.zeros([tf.shape(layout.row_indices)[0], 0])
        else:
            head_means = tf.reduce_mean(weights, 1)
            weights = tf.reshape(head_means, [-1, tf.shape(request.source_ids)[1]])
            weights = tf.gather(weights, constants.attention_positions, axis=1)
        return StepOutput(tf.nn.log_softmax(logits), state, weights)


@dataclass(frozen=True)
class EnsembleStepDecoder:
    """The normalized geometric mean of the distributions of `members`.

    The attention weights are those of the first member.
    """

    members: Sequence[StepDecoder]

    def initialize_state(self, request: SearchRequest) -> InitialState:
        initial_states = [member.initialize_state(request) for member in self.members]
        return InitialState(*zip(*initial_states, strict=True))

    def decode_step(
        self, token_ids: tf.Tensor, state: Any, context: Any, constants: Any, layout: BeamLayout
    ) -> StepOutput:
        rows = zip(self.members, state, context, constants, strict=True)
        outputs = [
            member.decode_step(token_ids, member_state, member_context, member_constants, layout)
            for member, member_state, member_context, member_constants in rows
        ]
        log_probs, states, attention_weights = zip(*outputs, strict=True)
        mean_log_probs = tf.add_n(log_probs) / len(outputs)
        return StepOutput(tf.nn.log_softmax(mean_log_probs), states, attention_weights[0])
