"""The encoder-decoder network. Importing this package imports TensorFlow."""

from nmt_core.model.decoder import Decoder, DecoderOutput, DecoderState
from nmt_core.model.encoder import Encoder, EncoderOutput
from nmt_core.model.seq2seq import Seq2Seq
from nmt_core.model.training_decoder import TrainingDecoder

__all__ = [
    "Decoder",
    "DecoderOutput",
    "DecoderState",
    "Encoder",
    "EncoderOutput",
    "Seq2Seq",
    "TrainingDecoder",
]
