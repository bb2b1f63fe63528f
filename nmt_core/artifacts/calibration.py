"""The part of a model card that converts the features of a translation into its confidence."""

import msgspec


class Calibration(msgspec.Struct, frozen=True, kw_only=True):
    """A linear model of sentence chrF / 100. `translation.confidence` defines the features."""

    weights: dict[str, float]  # by feature name
    content_ratio: float  # the typical distinct character n-grams of a target, per source n-gram
    pair_count: int  # of the dev set that it was fitted on
