"""Train a small model in a custom `tf.GradientTape` loop, then translate with it.

python docs/examples/custom_training_loop.py
"""

import tensorflow as tf

from nmt_core.decoding import InferenceDecoder
from nmt_core.model import Seq2Seq, TrainingDecoder
from nmt_core.text.tokens import EOS, PAD, SPECIAL_TOKENS

PAIRS = [
    ("the cat sleeps", "le chat dort"),
    ("the dog sleeps", "le chien dort"),
    ("the black cat eats", "le chat noir mange"),
    ("a dog eats", "un chien mange"),
]
WORDS = sorted({word for pair in PAIRS for sentence in pair for word in sentence.split()})
VOCABULARY = [*SPECIAL_TOKENS, *WORDS]  # IDs 0 to 3 are PAD, UNK, GO and EOS.
STEP_COUNT, CLIP_VALUE = 60, 1.0


def encode_batch(sentences: list[str], suffix: list[int]) -> tf.Tensor:
    """Return the token IDs [B, length] of `sentences`, each followed by `suffix` and padding."""
    rows = [[*map(VOCABULARY.index, sentence.split()), *suffix] for sentence in sentences]
    return tf.ragged.constant(rows, tf.int32).to_tensor(PAD)


source_ids = encode_batch([source for source, _ in PAIRS], suffix=[])
target_ids = encode_batch([target for _, target in PAIRS], suffix=[EOS])

# Both decoders are tf.functions over the variables of one model.
model = Seq2Seq.from_options(
    len(VOCABULARY), len(VOCABULARY), hidden_size=32, encoder_layers=1, decoder_layers=1
)
training_decoder = TrainingDecoder(model, dropout_rate=0.1)
inference_decoder = InferenceDecoder(model, beam_size=2, max_length=10)
optimizer = tf.keras.optimizers.Adam(learning_rate=0.01)
tf.random.set_seed(1)


@tf.function(autograph=False)
def train_step(source_ids: tf.Tensor, target_ids: tf.Tensor) -> tf.Tensor:
    """Apply one update, and return the mean cross-entropy per target token."""
    with tf.GradientTape() as tape:
        logits = training_decoder(source_ids, target_ids)  # [B, T, V]
        token_losses = tf.nn.sparse_softmax_cross_entropy_with_logits(target_ids, logits)
        loss = tf.reduce_mean(tf.boolean_mask(token_losses, target_ids != PAD))
    gradients = tape.gradient(loss, model.trainable_variables)
    clipped_gradients = [tf.clip_by_value(g, -CLIP_VALUE, CLIP_VALUE) for g in gradients]
    optimizer.apply_gradients(zip(clipped_gradients, model.trainable_variables, strict=True))
    return loss


def translate(source_ids: tf.Tensor) -> list[str]:
    best_ids = inference_decoder(source_ids).token_ids[:, 0].numpy()  # [B, length]
    return [" ".join(VOCABULARY[i] for i in ids if i not in (EOS, PAD)) for ids in best_ids]


print("Before training:", translate(source_ids))
losses = [float(train_step(source_ids, target_ids)) for _ in range(STEP_COUNT)]
print(f"Loss: {losses[0]:.3f} -> {losses[-1]:.3f}")
print("After training:", translate(source_ids))
