"""The validated arguments of one `train` call."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from nmt_core.config.merging import merge_fine_tuning_options
from nmt_core.config.options import Options
from nmt_core.corpus.prepare import compute_fingerprint
from nmt_core.corpus.prepared import is_prepared
from nmt_core.text.tokenizers import Tokenizers
from nmt_core.training.base_model import BaseModel, open_base_model

DEPTH_OPTIONS = "encoder_layers", "decoder_layers"


@dataclass(frozen=True)
class TrainingRequest:
    corpora: list[list[Path]]  # DATA and each --also; empty to resume on the run's own corpus
    dev_paths: list[Path]
    options: Options
    base_path: Path | None  # --init-from
    back_translated_paths: Sequence[Path] = ()  # synthetic sources, and their real targets
    # A model whose tokenizers and weights a new run starts from. Unlike `base_path`, it may have
    # the opposite direction, and gives the run no model card, lineage or fine-tuning defaults.
    warm_start_path: Path | None = None
    allows_other_depth: bool = False  # whether `options` may change the layer counts of the base

    @property
    def paths(self) -> list[Path]:
        groups = *self.corpora, self.dev_paths, self.back_translated_paths
        return [path for paths in groups for path in paths]

    @property
    def prepared_directory(self) -> Path | None:
        """DATA, if it is a prepared directory and the request has no other files."""
        return self.paths[0] if len(self.paths) == 1 and is_prepared(self.paths[0]) else None

    @cached_property
    def fingerprint(self) -> str:
        return compute_fingerprint(self.corpora, self.dev_paths, self.back_translated_paths)

    @cached_property
    def base(self) -> BaseModel | None:
        return open_base_model(self.base_path) if self.base_path else None

    @cached_property
    def inherited_tokenizers(self) -> Tokenizers | None:
        model = open_base_model(self.warm_start_path) if self.warm_start_path else self.base
        return model.tokenizers if model else None

    @cached_property
    def new_run_options(self) -> Options:
        """`options`, plus those that a new run inherits from `base`."""
        if not self.base:
            return self.options
        config = self.base.config
        if self.allows_other_depth:
            config = config.with_options(
                {k: v for k, v in self.options.items() if k in DEPTH_OPTIONS}
            )
        return merge_fine_tuning_options(config, self.options)
