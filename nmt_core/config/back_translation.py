"""The options of back-translation, which belong to the stages of a run and not to its model."""

from typing import Annotated

from nmt_core.config.options import NonNegative, Section, describe_option


class BackTranslationConfig(Section, frozen=True):
    """Back-translation"""

    # Unrestricted sampling beats search only with a reverse model of a large corpus (Edunov et
    # al. 2018), so the default is close to greedy.
    monolingual_temperature: Annotated[
        NonNegative, describe_option("sampling temperature of the reverse model; 0 is beam search")
    ] = 0.3
