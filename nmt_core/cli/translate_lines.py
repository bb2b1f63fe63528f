"""`nmt translate` on lines of text: arguments, a file, a pipe or a prompt."""

import argparse
import logging
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from io import Writer

import msgspec

from nmt_core.cli.translator_flags import (
    list_translator_files,
    load_translator,
    open_translation_output,
)
from nmt_core.errors import raise_user_error_if
from nmt_core.fileio.overwrite import STANDARD_INPUT
from nmt_core.fileio.reading import decode_lines, read_lines
from nmt_core.formats.file_types import check_text_output
from nmt_core.reports.pictures import check_picture_output
from nmt_core.translation.memory import TranslationMemory
from nmt_core.translation.postprocessing import AttentionMap, Candidate
from nmt_core.translation.streams import StreamingBatchReader, batch_lines
from nmt_core.translation.translator import Translator, warn_if_truncated

log = logging.getLogger(__name__)

MAX_PLOTTED_SENTENCES = 4


def translate_lines(arguments: argparse.Namespace) -> None:
    text_inputs = [] if arguments.sentences else [arguments.input or STANDARD_INPUT]
    inputs = [*text_inputs, *list_translator_files(arguments)]
    if arguments.output:
        check_text_output(arguments.output)
    if arguments.plot:
        raise_user_error_if(
            arguments.output and arguments.output.resolve() == arguments.plot.resolve(),
            f"--output and --plot both name {arguments.plot}. Give two files.",
        )
        check_picture_output(arguments.plot, "--plot", inputs, arguments.overwrite)
    batches = _read_batches(arguments)
    with open_translation_output(arguments.output, inputs, arguments.overwrite) as output:
        translator = load_translator(arguments)
        translator = translator.with_direction(arguments.source_lang, arguments.target_lang)
        maps = _translate_batches(translator, batches, output, arguments)
    if arguments.plot:
        from nmt_core.reports.attention import draw_attention

        raise_user_error_if(
            not maps,
            f"Cannot write --plot {arguments.plot}: the model has no attention, "
            "or the input has no words.",
        )
        draw_attention(maps, arguments.plot)


def _translate_batches(
    translator: Translator,
    batches: Iterable[list[str]],
    output: Writer[bytes],
    arguments: argparse.Namespace,
) -> list[AttentionMap]:
    """Translate and write each batch in turn, and return the attention maps to plot."""
    maps: list[AttentionMap] = []
    first_line = 1
    for lines in batches:
        needs_alignments = bool(
            arguments.json or (arguments.plot and len(maps) < MAX_PLOTTED_SENTENCES)
        )
        results = translator.translate_in_detail(
            lines, needs_alignments, first_line, confidence=arguments.json
        )
        if arguments.json:
            records = list(map(_build_json_record, lines, results, strict=True))
            if arguments.memory:
                for line, record in zip(lines, records, strict=True):
                    record |= _describe_memory_match(line, translator.memory)
            output.write(msgspec.json.Encoder().encode_lines(records))
        elif translator.search.n_best > 1:
            rows = (
                f"{line_number}\t{candidate.score:.4f}\t{candidate.text}\n"
                for line_number, candidates in enumerate(results, first_line)
                for candidate in candidates
            )
            output.write("".join(rows).encode())
        else:
            output.write("".join(candidates[0].text + "\n" for candidates in results).encode())
        warn_if_truncated(results, first_line)
        maps += (attention_map for best, *_ in results for attention_map in best.maps)
        del maps[MAX_PLOTTED_SENTENCES:]
        first_line += len(lines)
    return maps


def _build_json_record(line: str, candidates: list[Candidate]) -> dict[str, object]:
    n_best = [
        {
            "text": text,
            "score": round(float(score), 4),
            "confidence": round(confidence, 3),
            "cut": bool(cut),
            "alignment": alignment,
        }
        for text, score, cut, alignment, _, confidence in candidates
    ]
    return {
        "source": line,
        "translation": candidates[0].text,
        "confidence": n_best[0]["confidence"],
        "n_best": n_best,
    }


def _describe_memory_match(line: str, memory: TranslationMemory) -> dict[str, object]:
    match = memory.find_fuzzy_match(line)
    return {
        "reused": memory.find_translation(line) is not None,
        "fuzzy_match": match and match._asdict() | {"similarity": round(match.similarity, 3)},
    }


def _read_batches(arguments: argparse.Namespace) -> Iterable[list[str]]:
    if arguments.sentences:
        return [arguments.sentences]
    if arguments.input:
        lines = read_lines(arguments.input, arguments.encoding)
        return batch_lines(lines) if arguments.input.is_file() else StreamingBatchReader(lines)
    if sys.stdin.isatty():
        return _read_interactively()
    # Python aborts at exit if another thread is reading sys.stdin, so open a separate reader.
    stream = os.fdopen(sys.stdin.fileno(), "rb", closefd=False)
    lines = decode_lines(stream, "standard input", arguments.encoding)
    return batch_lines(lines) if stream.seekable() else StreamingBatchReader(lines)


def _read_interactively() -> Iterator[list[str]]:
    with suppress(ImportError):
        import readline  # noqa: F401  (enables line editing and history in input())
    log.info("Type a sentence and press Enter. Ctrl-D exits.")
    with suppress(EOFError):
        while True:
            yield [input("> " if sys.stdout.isatty() else "")]
    log.info("")
