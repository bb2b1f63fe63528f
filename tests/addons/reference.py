"""The reference decoder, in tensorflow-addons. Usage: python reference.py INPUTS.npz OUTPUTS.npz

It runs on Python 3.11 with TensorFlow 2.15, and imports nothing from nmt-core. The inputs are a
model's weights under their checkpoint keys, a batch, and the settings of the search.
"""

import sys

import numpy as np
import tensorflow as tf
from tensorflow_addons import seq2seq

layers = tf.keras.layers
arrays = dict(np.load(sys.argv[1]))
PAD, GO, EOS = arrays["special_ids"].tolist()
source, target = arrays["source"], arrays["target"]
hidden_size = arrays["embed/table"].shape[1]


def make_initializer(value):
    return lambda *_, **__: tf.convert_to_tensor(value)


def make_dense(kernel, bias=None, **options):
    return layers.Dense(
        kernel.shape[1],
        kernel_initializer=make_initializer(kernel),
        use_bias=bias is not None,
        bias_initializer=make_initializer(bias),
        **options,
    )


def make_lstm_cell(prefix):
    return layers.LSTMCell(
        hidden_size,
        kernel_initializer=make_initializer(arrays[f"{prefix}/project/kernel"]),
        recurrent_initializer=make_initializer(arrays[f"{prefix}/recur/kernel"]),
        bias_initializer=make_initializer(arrays[f"{prefix}/project/bias"]),
        unit_forget_bias=False,
    )


def embed_tokens(ids):
    return tf.gather(arrays["embed/table"], ids) * hidden_size**0.5


def build_decoder(beam_size=1):
    """Return the attention cell, its initial state and the output layer. Keras is the encoder."""
    tiled_source = np.repeat(source, beam_size, 0)
    memory, encoder_states = embed_tokens(tiled_source), []
    for depth in range(2):
        cell = make_lstm_cell(f"encoder/layers/{depth}/cells/0")
        encoder = layers.RNN(cell, return_sequences=True, return_state=True)
        memory, *state = encoder(memory, mask=tf.constant(tiled_source != PAD))
        encoder_states.append(state)

    # Keras has attached the padding mask to `memory`.
    prefix = "decoder/attention/attend"
    options = {"memory": memory, "memory_layer": make_dense(arrays[f"{prefix}/to_key/kernel"])}
    if arrays["attention"] == "general":
        attention = seq2seq.LuongAttention(hidden_size, **options)
    else:
        query_layer = make_dense(arrays[f"{prefix}/to_query/kernel"])
        attention = seq2seq.BahdanauAttention(hidden_size, query_layer=query_layer, **options)
        attention.attention_v.assign(arrays[f"{prefix}/to_score/kernel"][:, 0])
    cells = [make_lstm_cell(f"decoder/layers/{depth}/cell") for depth in range(2)]
    cell = seq2seq.AttentionWrapper(
        layers.StackedRNNCells(cells),
        attention,
        attention_layer=make_dense(arrays["decoder/attention/combine/kernel"], activation="tanh"),
    )
    state = cell.get_initial_state(batch_size=len(tiled_source), dtype=tf.float32)
    output_layer = make_dense(arrays["embed/table"].T, arrays["decoder/bias"])
    return cell, state.clone(cell_state=tuple(encoder_states)), output_layer


def compute_teacher_forcing():
    cell, state, output_layer = build_decoder()
    decoder = seq2seq.BasicDecoder(cell, seq2seq.TrainingSampler(), output_layer)
    previous_ids = np.c_[np.full(len(target), GO), target[:, :-1]]
    logits = decoder(embed_tokens(previous_ids), initial_state=state)[0].rnn_output
    mask = tf.constant(target != PAD, tf.float32)
    return {"logits": logits, "loss": seq2seq.sequence_loss(logits, tf.constant(target), mask)}


def run_searches():
    beam_size, limit = int(arrays["beam_size"]), {"maximum_iterations": int(arrays["max_length"])}
    tokens = {"start_tokens": tf.fill([len(source)], GO), "end_token": EOS}
    cell, state, output_layer = build_decoder()
    sampler = seq2seq.GreedyEmbeddingSampler(embed_tokens)
    decoder = seq2seq.BasicDecoder(cell, sampler, output_layer, **limit)
    greedy_outputs = decoder(None, initial_state=state, **tokens)[0]

    cell, state, output_layer = build_decoder(beam_size)
    decoder = seq2seq.BeamSearchDecoder(cell, beam_size, embed_tokens, output_layer, **limit)
    beam_outputs, final_state, _ = decoder(None, initial_state=state, **tokens)
    return {
        "greedy_ids": greedy_outputs.sample_id,
        "beam_ids": tf.transpose(beam_outputs.predicted_ids, [0, 2, 1]),
        "beam_scores": final_state.log_probs,
    }


np.savez(sys.argv[2], **compute_teacher_forcing(), **run_searches())
