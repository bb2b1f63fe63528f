"""Top-k temperature sampling by inverse CDF, as a mask over the candidates of a beam of size 1."""

from nmt_core.runtime.tensorflow import tf


def compute_sampling_mask(
    log_probs: tf.Tensor, temperature: tf.Tensor, thresholds: tf.Tensor
) -> tf.Tensor:
    """Return a mask [..., W] that is true for the candidates ranked above the sampled one.

    Args:
        log_probs: [..., W], sorted in descending order.
        temperature: A positive scalar.
        thresholds: [..., 1], uniform in (0, 1]. A threshold of 1 masks nothing. The caller draws
            them, so that a sample does not depend on the other sentences in the batch.
    """
    probabilities = tf.nn.softmax(log_probs / temperature)
    last_axis = probabilities.shape.rank - 1
    return tf.cumsum(probabilities, last_axis, exclusive=True, reverse=True) > thresholds
