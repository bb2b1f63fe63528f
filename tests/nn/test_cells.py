import numpy as np
import pytest
import tensorflow as tf

from nmt_core.nn.backends import LOOP_BACKEND
from nmt_core.nn.cells import GRUCell, LSTMCell


def compute_sigmoid(x):
    return 1 / (1 + np.exp(-x))


def compute_reference_step(cell, x, hidden_state, cell_state):
    projected_input = x @ cell.input_projection.kernel.numpy() + cell.input_projection.bias.numpy()
    projected_state = hidden_state @ cell.recurrent_projection.kernel.numpy()
    if isinstance(cell, LSTMCell):
        i, f, g, o = np.split(projected_input + projected_state, 4)
        cell_state = compute_sigmoid(f) * cell_state + compute_sigmoid(i) * np.tanh(g)
        return compute_sigmoid(o) * np.tanh(cell_state), cell_state
    (xz, xr, xn), (hz, hr, hn) = np.split(projected_input, 3), np.split(projected_state, 3)
    update_gate, reset_gate = compute_sigmoid(xz + hz), compute_sigmoid(xr + hr)
    candidate = np.tanh(xn + reset_gate * hn)
    return update_gate * hidden_state + (1 - update_gate) * candidate, cell_state


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("cell_type", [LSTMCell, GRUCell])
def test_unrolled_padded_batch_matches_numpy_reference(cell_type, reverse):
    rng = np.random.default_rng(0)
    cell, lengths = cell_type(rng, 3, 4), np.array([5, 2, 1])
    inputs = rng.normal(size=(5, 3, 3)).astype(np.float32)
    sequence_mask = tf.constant(np.arange(5)[:, None] < lengths)

    outputs, final_state = LOOP_BACKEND.unroll_cell(
        cell, tf.constant(inputs), cell.create_zero_state(3, tf.float32), sequence_mask, reverse
    )

    for row, length in enumerate(lengths):
        expected, state = np.zeros((5, 4)), (np.zeros(4), np.zeros(4))
        for time in range(length)[:: -1 if reverse else 1]:
            state = compute_reference_step(cell, inputs[time, row], *state)
            expected[time] = state[0]
        np.testing.assert_allclose(outputs[:, row], expected, atol=1e-5)
        np.testing.assert_allclose(final_state[0][row], state[0], atol=1e-5)
