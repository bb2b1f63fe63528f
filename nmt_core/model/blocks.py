"""The pre-norm residual connection and the dropout around each encoder and decoder layer."""

from nmt_core.config.options import ModelConfig
from nmt_core.nn.backends import RnnBackend
from nmt_core.nn.layers import Dropout, LayerNorm
from nmt_core.nn.parameters import Layer
from nmt_core.runtime.tensorflow import tf


class Block(Layer):
    """`x + dropout(output_scale * f(layer_norm(x)))` if `config.residual`, else `dropout(f(x))`."""

    # At initialization, a cell's output is much smaller than the embeddings that it is added to.
    output_scale = 2.0

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.layer_norm = (
            self.add_layer("norm", LayerNorm(config.hidden_size)) if config.residual else None
        )

    def normalize_input(self, x: tf.Tensor, backend: RnnBackend) -> tf.Tensor:
        """Return the input of `f` for the block input `x` [..., H]."""
        return self.layer_norm(x, backend) if self.layer_norm else x

    def apply_dropout_and_residual(
        self, x: tf.Tensor, output: tf.Tensor, dropout: Dropout, backend: RnnBackend
    ) -> tf.Tensor:
        """Return the block output [..., H] for the block input `x` and the `output` of `f`."""
        if not self.layer_norm:
            return dropout(output, backend)
        return dropout(output if self.output_scale == 1 else output * self.output_scale, backend, x)
