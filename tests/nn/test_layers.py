import numpy as np
import pytest
import tensorflow as tf

from nmt_core.errors import UserError
from nmt_core.nn.backends import LOOP_BACKEND
from nmt_core.nn.layers import Dropout, Linear
from nmt_core.nn.parameters import assign_variables
from tests.models import ARCHITECTURES, build_small_model


def test_dropout_preserves_mean_and_fold_in_decorrelates_masks():
    dropout, ones = Dropout(tf.constant(0.3), tf.constant(7)), tf.ones([300, 300])
    first, repeated, second = (dropout.fold_in(i)(ones, LOOP_BACKEND).numpy() for i in (0, 0, 1))
    assert (first == repeated).all()
    assert (first == 0).mean() == pytest.approx(0.3, abs=0.01)
    assert first.mean() == pytest.approx(1, abs=0.01)
    for other in second, np.roll(first, 1, 0), np.roll(first, 1, 1):
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.02


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({}, r"kernel: .* expects shape \(2, 3\), but the checkpoint has no such tensor"),
        ({"kernel": np.ones((3, 2))}, r"kernel: .* the checkpoint has shape \(3, 2\)"),
        ({"kernel": np.ones((2, 3)), "extra": np.ones(1)}, "extra: .* expects no such tensor"),
    ],
)
def test_assign_variables_rejects_mismatched_keys_and_shapes(arrays, message):
    with pytest.raises(UserError, match=message):
        assign_variables(Linear(np.random.default_rng(0), 2, 3).get_weights(), arrays)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_variable_is_registered_with_its_version_1_role(architecture):
    model = build_small_model(**ARCHITECTURES[architecture])
    assert set(map(id, model.get_weights().values())) == set(map(id, model.trainable_variables))
    for key, parameter in model.get_parameters().items():
        assert parameter.role.supports_muon == key.endswith("/kernel")
        assert parameter.role.requires_float32 == key.endswith("/table")
