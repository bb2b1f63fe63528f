"""Trainable parameters, with their checkpoint keys and their roles in training."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nmt_core.errors import UserError
from nmt_core.runtime.tensorflow import tf


class ParameterRole(Enum):
    """Determines a parameter's optimizer and its dtype in mixed-precision training."""

    HIDDEN_MATRIX = auto()
    EMBEDDING = auto()
    VECTOR = auto()  # a bias, or a layer normalization's scale or offset

    @property
    def supports_muon(self) -> bool:
        """Whether `optimizer="muon"` applies. Adam updates all other parameters."""
        return self is ParameterRole.HIDDEN_MATRIX

    @property
    def requires_float32(self) -> bool:
        """Whether to skip the cast to the compute dtype.

        The gradient of a frequent token's embedding is a sum of many small terms.
        """
        return self is ParameterRole.EMBEDDING


@dataclass(frozen=True)
class Parameter:
    variable: tf.Variable
    role: ParameterRole


class Layer(tf.Module):
    """A module that registers each parameter and sublayer under an explicit checkpoint key.

    A parameter's full key joins the keys on its path with "/". Keys and their registration order
    are part of the checkpoint format, and are independent of attribute names.
    """

    def __init__(self) -> None:
        super().__init__()
        self._children: dict[str, Parameter | Layer] = {}

    def add_parameter(self, key: str, initial_value: ArrayLike, role: ParameterRole) -> tf.Variable:
        """Create a float32 variable, register it under `key` and return it."""
        variable = tf.Variable(np.asarray(initial_value, np.float32))
        self._children[key] = Parameter(variable, role)
        return variable

    def add_layer[L: Layer](self, key: str, layer: L) -> L:
        """Register `layer` under `key` and return it."""
        self._children[key] = layer
        return layer

    def add_layers[L: Layer](self, key: str, layers: Iterable[L]) -> list[L]:
        """Register `layers` under `key`/0, `key`/1, ... and return them."""
        return [self.add_layer(f"{key}/{index}", layer) for index, layer in enumerate(layers)]

    def get_parameters(self) -> dict[str, Parameter]:
        """Return the parameters by checkpoint key. A shared one appears under its first key."""
        unique_parameters: dict[int, tuple[str, Parameter]] = {}
        for key, parameter in self._iterate_parameters(""):
            unique_parameters.setdefault(id(parameter), (key, parameter))
        return dict(unique_parameters.values())

    def get_weights(self) -> dict[str, tf.Variable]:
        """Return the variables of `get_parameters` by checkpoint key."""
        return {key: parameter.variable for key, parameter in self.get_parameters().items()}

    def with_weights(self, weights: Mapping[str, tf.Tensor]) -> Self:
        """Return a copy that computes with `weights`, such as cast or averaged ones, by key."""
        memo = {id(variable): weights[key] for key, variable in self.get_weights().items()}
        return copy.deepcopy(self, memo)

    def _iterate_parameters(self, prefix: str) -> Iterator[tuple[str, Parameter]]:
        for key, child in self._children.items():
            if isinstance(child, Parameter):
                yield prefix + key, child
            else:
                yield from child._iterate_parameters(f"{prefix}{key}/")


def assign_variables(
    variables: Mapping[str, tf.Variable], arrays: Mapping[str, NDArray[Any]]
) -> None:
    """Assign each of a checkpoint's `arrays` to the variable with the same key.

    Raises:
        UserError: If the keys or the shapes differ.
    """
    for key in sorted({*variables, *arrays}):
        actual, expected = (
            f"shape {tuple(tensors[key].shape)}" if key in tensors else "no such tensor"
            for tensors in (arrays, variables)
        )
        if actual != expected:
            raise UserError(
                f"Checkpoint mismatch for {key}: the run's configuration expects {expected}, but "
                f"the checkpoint has {actual}. Restore the run's original files."
            )
        variables[key].assign(arrays[key])
