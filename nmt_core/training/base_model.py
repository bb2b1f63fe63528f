"""The model that `--init-from` names: a run, an export or the built-in model."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from nmt_core.artifacts.checkpoints import Arrays
from nmt_core.artifacts.exports import is_export, read_export_record
from nmt_core.artifacts.run_directory import ModelCard, RunDirectory, RunRecord, load_tokenizers
from nmt_core.config.options import Config, Options
from nmt_core.errors import UserError, raise_user_error_if
from nmt_core.inference.loading import PRETRAINED_MODEL_PATH
from nmt_core.text.directions import Direction, match_directions
from nmt_core.text.language_codes import LanguageCode
from nmt_core.text.tokenizers import Tokenizers


class BaseModel(NamedTuple):
    path: Path
    identity: str  # a run's identity or an export's weights checksum, the same in every copy
    card: ModelCard
    tokenizers: Tokenizers
    config: Config  # An export stores no training options, so it has the default ones.

    def load_weights(self) -> Arrays:
        """Return the best weights by checkpoint key. An export needs TensorFlow for this."""
        if not is_export(self.path):
            return RunDirectory(self.path).load_best_weights()[1]
        from nmt_core.exporting.weights import load_export_weights

        return load_export_weights(self.path)


def open_base_model(path: Path) -> BaseModel:
    """Read the run or export in `path`, without its weights."""
    if is_export(path):
        export = read_export_record(path)
        tokenizers = load_tokenizers(path, export.card)
        config = Config(model=export.model, text=tokenizers.config)
        return BaseModel(path, export.weights_checksum, export.card, tokenizers, config)
    run = RunDirectory(path)
    if not run.exists():
        problem = "is not a run directory or an export" if path.exists() else "does not exist"
        built_in: Path | str = PRETRAINED_MODEL_PATH.name
        if Path(built_in).exists():
            built_in = PRETRAINED_MODEL_PATH
        raise UserError(
            f"--init-from {path} {problem}. Give a directory that `nmt train` or `nmt export` "
            f"created, or {built_in} for the built-in model."
        )
    record = run.read_record()
    return BaseModel(path, record.identity, record.card, run.load_tokenizers(record), record.config)


def find_recorded_base(
    run: RunDirectory, record: RunRecord, requested_path: Path | None = None
) -> BaseModel | None:
    """Return the model that `run` starts from, which it needs until its first checkpoint.

    The model may have moved to `requested_path`, or be built into another installation.
    """
    if not record.init_from:
        return None
    if not record.base_identity:
        return open_base_model(Path(record.init_from))
    for path in filter(None, (Path(record.init_from), requested_path, PRETRAINED_MODEL_PATH)):
        with suppress(UserError):
            if (base := open_base_model(path)).identity == record.base_identity:
                return base
    raise UserError(
        f"{run.path} has no checkpoint yet, and the model that it starts from is no longer in "
        f"{record.init_from}. Give --init-from a copy of that model, or give --out a new directory."
    )


def check_base_languages(
    base: BaseModel, directions: Sequence[Direction], options: Options
) -> None:
    """Raise `UserError` if a language of the corpus differs from `base`'s and is not in `options`.

    A language that the only one of `directions` lacks is inherited from `base`. A corpus with
    several directions may have any languages.
    """
    if len(directions) > 1:
        return
    direction, base_directions = directions[0], list(base.card.split_directions())
    if len(base_directions) > 1:
        raise_user_error_if(
            not match_directions(base_directions, direction)
            and not (options.get("source_lang") and options.get("target_lang")),
            f"The corpus is read from {direction}, but --init-from {base.path} translates from "
            f"{', from '.join(map(str, base_directions))}. To transfer the model to this "
            "direction, name it with --source-lang and --target-lang.",
        )
        return
    base_source, base_target = base.card.source_lang, base.card.target_lang
    source, target = direction.source_lang or base_source, direction.target_lang or base_target
    is_unconfirmed = (_are_different(source, base_source) and not options.get("source_lang")) or (
        _are_different(target, base_target) and not options.get("target_lang")
    )
    raise_user_error_if(
        is_unconfirmed,
        f"The corpus is read from {source} to {target}, but --init-from {base.path} translates "
        f"from {base_source} to {base_target}. Add --swap if the corpus is reversed. To transfer "
        "the model to other languages, name them with --source-lang and --target-lang.",
    )
    inherits_language = not all(direction)
    raise_user_error_if(
        inherits_language
        and _are_different(base_source, base_target)
        and source
        and target
        and LanguageCode.parse(source).language == LanguageCode.parse(target).language,
        f"With the other language of --init-from {base.path}, the run would translate from "
        f"{source} to {target}. Give both --source-lang and --target-lang.",
    )


def _are_different(first: str | None, second: str | None) -> bool:
    if not (first and second):
        return False
    return not LanguageCode.parse(first).is_compatible_with(LanguageCode.parse(second))
