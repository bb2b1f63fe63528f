"""Measures the time of each document format against plain lines, and of translation memory lookup.

python -m benchmarks.document_cost [--text news.en] [--tmx memory.tmx] [--model MODEL] [--scale 1]
"""

import argparse
import io
import json
import time
from collections.abc import Callable
from functools import partial
from html import escape
from itertools import islice, product
from pathlib import Path
from random import Random
from statistics import median
from zipfile import ZipFile

from nmt_core import Translator, translate_document
from nmt_core.config.options import ReadingConfig
from nmt_core.corpus.readers import read_pairs
from nmt_core.corpus.sample import sample_path
from nmt_core.formats.documents import DocumentSource, parse_document, translate_by_format
from nmt_core.formats.registry import DOCUMENT_FORMATS
from nmt_core.runtime.process import limit_blas_threads
from nmt_core.text.inline_codes import Segment
from nmt_core.translation.memory import TranslationMemory

SENTENCE_COUNT = 1000
ROUND_COUNT = 3  # Lines and documents alternate, since a machine's speed drifts.
MEMORY_ENTRY_COUNT = 1_000_000

_CUE = "{index}\n{start} --> {end}\n{first}\n{second} {rest}\n\n"
_WORD_RUN = '<r>{}<t xml:space="preserve">{}</t></r>'.format
# The text before the sentences, the template of each sentence, and the text after them.
TEMPLATES = {
    "xliff": (
        '<xliff version="1.2"><file><body>',
        '<trans-unit id="{index}"><source>{first} <g id="1">{second}</g> {rest}</source>'
        "</trans-unit>\n",
        "</body></file></xliff>",
    ),
    "po": ("", 'msgid {quoted}\nmsgstr ""\n\n', ""),
    "qt": ("<TS><context>", "<message><source>{text}</source></message>\n", "</context></TS>"),
    "json": ("{", '"k{index}": {quoted},\n', '"last": 0}'),
    "yaml": ("", "k{index}: {quoted}\n", ""),
    "android": ("<resources>", '<string name="k{index}">"{text}"</string>\n', "</resources>"),
    "srt": ("", _CUE, ""),
    "vtt": ("WEBVTT\n\n", _CUE, ""),
    "html": ("", "<p>{first} <b>{second}</b> {rest}</p>\n", ""),
    "markdown": ("", "{first} **{second}** {rest}\n\n", ""),
    "docx": (
        '<document xmlns="http://schemas.openxmlformats.org/wordprocessingml/2006/main"><body>',
        f"<p>{_WORD_RUN('', '{first} ')}{_WORD_RUN('<rPr><b/></rPr>', '{second}')}"
        f"{_WORD_RUN('', ' {rest}')}</p>",
        "</body></document>",
    ),
}


def create_document(format_name: str, sentences: list[str]) -> bytes:
    """In XLIFF, HTML, Markdown and Word, the second word of each sentence has inline markup."""
    prefix, template, suffix = TEMPLATES[format_name]
    entries = []
    for index, sentence in enumerate(sentences):
        text = escape(sentence, quote=False)
        first, second, rest = text.split(" ", 2)
        start, end = (time.strftime("%T.000", time.gmtime(index + i)) for i in range(2))
        fields = {"index": index, "start": start, "end": end, "quoted": json.dumps(sentence)}
        entries.append(template.format(text=text, first=first, second=second, rest=rest, **fields))
    content = (prefix + "".join(entries) + suffix).encode()
    if format_name != "docx":
        return content
    content_type = "application/vnd.openxmlformats-officedocument.wordprocessingml.document.main"
    with ZipFile(buffer := io.BytesIO(), "w") as archive:
        entry = f'<Override PartName="/document.xml" ContentType="{content_type}+xml"/>'
        archive.writestr("[Content_Types].xml", f"<Types>{entry}</Types>")
        archive.writestr("document.xml", content)
    return buffer.getvalue()


def measure_seconds(function: Callable[..., object], *arguments: object) -> float:
    start_time = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start_time


def translate_without_model(content: bytes, format_name: str) -> bytes:
    def append_word(segments: list[Segment]) -> list[Segment]:
        return [Segment(f"{each.text} x", each.inline_codes) for each in segments]

    document = parse_document(DocumentSource(content, Path(format_name)), format_name)
    segments = document.extract_segments()
    return document.merge_translations(translate_by_format(segments, format_name, append_word))


def create_distinct_sentences(sentences: list[str], count: int) -> list[str]:
    """Prefix `sentences` with words of three letters."""
    words = ("".join(letters).title() for letters in product("bcdfghklmnprstv", repeat=3))
    return list(islice((f"{word} {each}" for word in words for each in sentences), count))


def report_documents(translator: Translator, sentences: list[str]) -> None:
    """Growth is the time of a document over that of a tenth of it."""
    tenth = sentences[: len(sentences) // 10]
    tenfold = create_distinct_sentences(sentences, 10 * len(sentences))
    translate = partial(translate_document, translator)
    print("| format | time / lines | growth | growth without the model, to ten times the size |")
    for name in DOCUMENT_FORMATS:
        small, medium, large = (create_document(name, each) for each in (tenth, sentences, tenfold))
        translate(create_document(name, sentences[:1]), name)  # imports the format
        ratios, growths = [], []
        for _ in range(ROUND_COUNT):
            line_seconds = measure_seconds(translator.translate, sentences)
            seconds = measure_seconds(translate, medium, name)
            ratios.append(seconds / line_seconds)
            growths.append(seconds / measure_seconds(translate, small, name))
        overhead, large_overhead = (
            measure_seconds(translate_without_model, each, name) for each in (medium, large)
        )
        print(
            f"| {name} | {median(ratios):.2f} | {median(growths):.1f} "
            f"| {large_overhead / overhead:.1f} |"
        )


def report_lookup(sentences: list[str], entry_count: int) -> None:
    sources = create_distinct_sentences(sentences, entry_count)
    memory = TranslationMemory(languages=("en", "fr"))
    seconds = measure_seconds(memory.add_pairs, ((each, each.upper()) for each in sources))
    print(f"\nIndexing {len(memory):,} entries takes {seconds:.1f} s.")
    for name, queries in ("stored", Random(0).sample(sources, len(sentences))), ("new", sentences):
        start_time = time.perf_counter()
        match_count = sum(memory.find_translation(each) is not None for each in queries)
        milliseconds = 1000 * (time.perf_counter() - start_time) / len(queries)
        print(
            f"{len(queries):,} {name} sources: {match_count:,} matches, {milliseconds:.3f} ms each."
        )


def report_reuse(model: Path | None, path: Path) -> None:
    """A source with several stored targets must return the first."""
    expected: dict[str, str] = {}
    for source, target in read_pairs([path], ReadingConfig()):
        expected.setdefault(source.strip(), target.strip())
    outputs = Translator.load(model, memory=path).translate(expected)
    count = sum(output == target for output, target in zip(outputs, expected.values(), strict=True))
    print(f"{count:,} of the {len(expected):,} distinct sources of {path.name} return as stored.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, help="sentences to use instead of the sample's")
    parser.add_argument("--tmx", type=Path, help="a memory whose own sources are translated")
    parser.add_argument("--model", type=Path, help="a model from English")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every size")
    arguments = parser.parse_args()
    limit_blas_threads()
    sample = (source for source, _ in read_pairs([sample_path()], ReadingConfig()))
    sources = dict.fromkeys(arguments.text.read_text().splitlines() if arguments.text else sample)
    sentences = [each for each in sources if each.count(" ") > 4 and each[-1] in ".?!"]
    sentences = Random(0).sample(sentences, round(SENTENCE_COUNT * arguments.scale))
    report_documents(Translator.load(arguments.model), sentences)
    report_lookup(sentences, round(MEMORY_ENTRY_COUNT * arguments.scale))
    if arguments.tmx:
        report_reuse(arguments.model, arguments.tmx)


if __name__ == "__main__":
    main()
