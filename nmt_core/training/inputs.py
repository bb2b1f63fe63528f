"""Converts the corpus arguments of `train`, which are paths or in-memory pairs, to files."""

import json
import os
import reprlib
import tempfile
from collections.abc import Iterable, Set
from contextlib import ExitStack
from pathlib import Path

from nmt_core.config.options import Options
from nmt_core.corpus.inputs import CorpusInput, PathInput, parse_corpus_input
from nmt_core.errors import raise_user_error_if


def resolve_corpus_inputs(
    data: CorpusInput | None,
    also: Iterable[CorpusInput],
    dev: CorpusInput | None,
    stack: ExitStack,
    options: Options,
) -> tuple[list[list[Path]], list[Path]]:
    """Return the files of each training corpus, and the files of the dev set.

    In-memory pairs are written to temporary files, which `stack` deletes. Equal pairs give equal
    files, and therefore the fingerprint that a resume requires.
    """
    corpora = {} if data is None else {"data": data}
    additional_corpora = [also] if isinstance(also, str | os.PathLike) else also
    corpora |= {f"also[{index}]": corpus for index, corpus in enumerate(additional_corpora)}
    return (
        [_resolve_corpus(name, corpus, stack, options) for name, corpus in corpora.items()],
        [] if dev is None else _resolve_corpus("dev", dev, stack, options),
    )


def resolve_paths(paths: PathInput | Iterable[PathInput] | None, name: str) -> list[Path]:
    """Return the argument `name`, which is None, one path or several, as a list."""
    if paths is None:
        return []
    items = list(paths) if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]
    raise_user_error_if(
        not items or not all(isinstance(item, str | os.PathLike) for item in items),
        f"{name} cannot be {reprlib.repr(paths)}. Give a path or a list of paths.",
    )
    return list(map(Path, items))


def _resolve_corpus(name: str, corpus: object, stack: ExitStack, options: Options) -> list[Path]:
    raise_user_error_if(
        isinstance(corpus, Set),
        f"{name} cannot be a set, whose order varies between processes. Give a list.",
    )
    parsed = parse_corpus_input(corpus, name)
    if isinstance(parsed, list):
        raise_user_error_if(not parsed, f"{name} is empty. Give at least one pair or path.")
        return parsed
    raise_user_error_if(
        options.get("columns"),
        f"columns={options.get('columns')} applies to every corpus, but {name} has in-memory "
        "pairs. Give all corpora as pairs and omit columns, or give all as files.",
    )
    path = Path(stack.enter_context(tempfile.TemporaryDirectory()), f"{name}.jsonl")
    # The byte order mark overrides the `encoding` option, which describes the user's own files.
    with path.open("w", encoding="utf-8-sig", newline="\n") as file:
        for index, (source, target) in enumerate(parsed):
            # The index keeps the pair ("source", "target") from being dropped as a header row.
            file.write(json.dumps({"source": source, "target": target, "index": index}) + "\n")
    return [path]
