"""Reads monolingual text, and selects the lines that a stage translates."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from hashlib import blake2b
from itertools import chain, islice
from pathlib import Path

import regex

from nmt_core.corpus.prepare import check_corpus_path
from nmt_core.errors import UserError, raise_user_error_if
from nmt_core.fileio.atomic import open_atomic
from nmt_core.fileio.reading import MAX_LINE_CHARACTERS, get_content_suffix, read_lines
from nmt_core.formats.documents import is_document
from nmt_core.formats.file_types import check_line_input
from nmt_core.formats.reading import Pair
from nmt_core.text.cleaning import clean_text
from nmt_core.text.tokenizers import Tokenizer

SAMPLE_LINE_COUNT = 2000
# Text is in the wrong language if its n-grams that are exclusive to that side of the corpus are
# this many times as frequent as those exclusive to the expected side.
MIN_WRONG_LANGUAGE_RATIO = 3
NGRAM_LENGTH = 3
_NON_WORD = regex.compile(r"[^\p{L}\p{M}\p{N}]+")


def check_monolingual_file(path: Path, encoding: str | None) -> None:
    """Raise `UserError` unless `path` is plain text with one column."""
    remedy = "Give a text file with one sentence per line."
    raise_user_error_if(path.is_dir(), f"--monolingual {path} is a directory. {remedy}")
    check_corpus_path(path)
    format_error = f"--monolingual {path} is not plain text ({get_content_suffix(path)}). {remedy}"
    raise_user_error_if(is_document(path), format_error)
    try:
        check_line_input(path)
    except UserError:
        raise UserError(format_error) from None
    lines = _read_sample(path, encoding)
    raise_user_error_if(not lines, f"--monolingual {path} has no text. {remedy}")
    raise_user_error_if(
        2 * sum("\t" in line for line in lines) > len(lines),
        f"--monolingual {path} has tab-separated columns. {remedy}",
    )


def check_monolingual_language(
    path: Path, encoding: str | None, pairs: Iterable[Pair], side: str
) -> None:
    """Raise `UserError` if `path` resembles the other side of `pairs` instead of `side`."""
    sides = dict(
        zip(Pair._fields, zip(*islice(pairs, SAMPLE_LINE_COUNT), strict=True), strict=True)
    )
    expected_ngrams = _count_ngrams(sides.pop(side)).keys()
    other_side, other_lines = sides.popitem()
    other_ngrams = _count_ngrams(other_lines).keys()
    counts = _count_ngrams(_read_sample(path, encoding))
    expected_count = sum(counts[ngram] for ngram in expected_ngrams - other_ngrams)
    other_count = sum(counts[ngram] for ngram in other_ngrams - expected_ngrams)
    raise_user_error_if(
        other_count > max(MIN_WRONG_LANGUAGE_RATIO * expected_count, counts.total() / 20),
        f"--monolingual {path} is in the {other_side} language of the corpus, but this command "
        f"needs text in the {side} language. `nmt train` back-translates target text, and "
        "`nmt distill` translates source text.",
    )


def read_monolingual_rows(paths: Sequence[Path], encoding: str | None) -> Iterator[tuple[str, str]]:
    """Yield each line of `paths` with an empty reference."""
    lines = chain.from_iterable(read_lines(path, encoding) for path in paths)
    return ((line, "") for line in lines)


def write_inputs(
    path: Path,
    rows: Iterable[tuple[str, str]],
    held_out_pairs: Iterable[Pair],
    tokenizer: Tokenizer,
    max_length: int,
) -> Counter[str]:
    """Clean and filter the (line, reference) `rows`, and write them to `path`, tab-separated.

    A line is dropped if it equals a side of `held_out_pairs`, up to case, spacing and punctuation.

    Returns:
        The number of dropped rows by reason.
    """
    held_out_keys = set(map(_get_comparison_key, chain.from_iterable(held_out_pairs)))
    digests, dropped = set[bytes](), Counter[str]()
    with open_atomic(path) as file:
        for row in rows:
            line, reference = (clean_text(text, tokenizer.config) for text in row)
            digest = blake2b(line.encode(), digest_size=8).digest()
            if not (key := _get_comparison_key(line)):
                dropped["no words"] += 1
            elif key in held_out_keys:
                dropped["in the dev or test set"] += 1
            elif digest in digests:
                dropped["duplicate"] += 1
            elif exceeds_max_length(line, tokenizer, max_length):
                dropped["longer than --max-length"] += 1
            else:
                digests.add(digest)
                file.write(f"{line}\t{reference}\n".encode())
        raise_user_error_if(
            not digests,
            f"No line of --monolingual is usable ({describe_counts(dropped)}). Give other text.",
        )
    return dropped


def exceeds_max_length(line: str, tokenizer: Tokenizer, max_length: int) -> bool:
    return len(line) > MAX_LINE_CHARACTERS or len(tokenizer.encode_cleaned([line])[0]) > max_length


def describe_counts(counts: Counter[str]) -> str:
    return "; ".join(f"{count:,}: {reason}" for reason, count in counts.most_common())


def _get_comparison_key(line: str) -> str:
    return _NON_WORD.sub("", line.casefold())


def _read_sample(path: Path, encoding: str | None) -> list[str]:
    return list(islice(filter(None, map(str.strip, read_lines(path, encoding))), SAMPLE_LINE_COUNT))


def _count_ngrams(lines: Iterable[str]) -> Counter[str]:
    text = _NON_WORD.sub(" ", " ".join(lines).casefold())
    return Counter(text[index : index + NGRAM_LENGTH] for index in range(len(text)))
