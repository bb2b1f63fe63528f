"""Selects the glossaries that apply to one direction of a model."""

from collections.abc import Sequence
from contextlib import suppress

from nmt_core.errors import UserError
from nmt_core.inference.engine import LoadedModel
from nmt_core.text.directions import Direction
from nmt_core.text.glossary import Glossary
from nmt_core.translation.glossary_loading import GlossarySource, load_glossary


def load_direction_glossary(
    glossary: GlossarySource | None, model: LoadedModel, directions: Sequence[Direction]
) -> Glossary | None:
    """Like `load_glossary`, but skip a file whose languages are those of other `directions`."""
    if glossary is None or len(directions) == 1:
        return load_glossary(glossary, model)
    loaded = []
    for source in glossary if isinstance(glossary, list | tuple) else [glossary]:
        try:
            loaded.append(load_glossary(source, model))
        except UserError:
            if not any(_can_load(source, model, direction) for direction in directions):
                raise
    return load_glossary(list(filter(None, loaded)), model)


def _can_load(source: GlossarySource, model: LoadedModel, direction: Direction) -> bool:
    with suppress(UserError):
        load_glossary(source, model._replace(**direction._asdict()))
        return True
    return False
