import pytest
import tensorflow as tf

from nmt_core.nn.backends import FUSED_BACKEND

LOST_GRADIENT_STEPS = {
    "elementwise": lambda x, weight, backend: x * weight[0],
    "weight-and-elementwise": lambda x, weight, backend: backend.apply_linear(x, weight) + weight,
    "bias": lambda x, weight, backend: backend.apply_linear(x, weight, weight[0]),
}


@tf.function(autograph=False)
def compute_weight_gradient(compute_output, weight):
    def step(x, state, backend):
        output = compute_output(x + state, weight, backend)
        return output, output

    with tf.GradientTape() as tape:
        tape.watch(weight)
        outputs, _ = FUSED_BACKEND.scan_sequence(step, tf.ones([1, 2, 2]), tf.zeros([2, 2]))
    return tape.gradient(outputs, weight)


@pytest.mark.parametrize("usage", LOST_GRADIENT_STEPS)
def test_fused_scan_raises_instead_of_dropping_a_gradient(usage):
    with pytest.raises(ValueError, match="cannot compute the gradient"):
        compute_weight_gradient(LOST_GRADIENT_STEPS[usage], tf.eye(2))


def test_fused_scan_accepts_captured_tensor_under_stop_gradient():
    def compute_output(x, weight, backend):
        return backend.apply_linear(x, weight) + tf.stop_gradient(weight)

    assert compute_weight_gradient(compute_output, tf.eye(2)).numpy().tolist() == [[2, 2], [2, 2]]
