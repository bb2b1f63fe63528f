"""Selects the training pairs of the built-in model, for a budget of a few hours on a CPU.

python -m tools.general_corpus rare-words europarl-*.txt.xz --count 300000 > europarl.txt
python -m tools.general_corpus numbers fra.txt --count 6000 > numbers.txt

Each input line is English, a tab, and French.
"""

import argparse
import re
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from heapq import nlargest
from pathlib import Path
from random import Random

from num2words import num2words

from nmt_core.fileio.reading import read_lines
from nmt_core.text.casing import WORD

type Pair = tuple[str, str]

MAX_LENGTH_RATIO = 1.5  # in characters; a larger one suggests a loose translation
MIN_WORD_COUNT = 5  # A rarer word cannot be learned.
SATURATED_WORD_COUNT = 300  # A word with fewer occurrences in the corpus has the full weight.
LENGTH_OFFSET = 8  # in words; keeps the shortest sentences from having the most extreme means
# French inflects the numbers that end in "un", and "neuf" is also an adjective.
NUMBERS = [number for number in range(2, 100) if not num2words(number, lang="fr").endswith("un")]


def select_rare_word_pairs(pairs: Sequence[Pair], count: int, rng: Random) -> list[Pair]:
    """Sample `count` pairs, preferring those with a high proportion of rare source words."""
    word_counts = Counter(word for source, _ in pairs for word in WORD.findall(source.lower()))
    weights = {
        word: min(1, SATURATED_WORD_COUNT / word_count) ** 0.5 * (word_count >= MIN_WORD_COUNT)
        for word, word_count in word_counts.items()
    }

    def sample_priority(pair: Pair) -> float:
        words = WORD.findall(pair[0].lower())
        mean_weight = sum(weights[word] for word in words) / (len(words) + LENGTH_OFFSET)
        return mean_weight * rng.lognormvariate(0, 0.3)

    literal_pairs = (
        pair for pair in pairs if max(map(len, pair)) <= MAX_LENGTH_RATIO * min(map(len, pair))
    )
    return nlargest(count, literal_pairs, key=sample_priority)


def substitute_number_words(pairs: Sequence[Pair], count: int, rng: Random) -> list[Pair]:
    """Return `count` pairs in which a number word that both sides share is another number."""
    english, french = (
        {number: num2words(number, lang=language) for number in NUMBERS}
        for language in ("en", "fr")
    )
    source_pattern, target_pattern = map(_compile_words, (english.values(), french.values()))
    translations = {(english[number], french[number]) for number in NUMBERS}
    templates = []
    for source, target in pairs:
        sources, targets = source_pattern.findall(source), target_pattern.findall(target)
        if (*sources, *targets) in translations and not re.search(r"both|o'clock", source):
            templates.append((source, target))
    return [
        (source_pattern.sub(english[number], source), target_pattern.sub(french[number], target))
        for (source, target), number in zip(
            rng.choices(templates, k=count), rng.choices(NUMBERS, k=count), strict=True
        )
    ]


def _compile_words(words: Iterable[str]) -> re.Pattern[str]:
    return re.compile(rf"(?<![\w-])(?:{'|'.join(words)})(?![\w-])")


def read_pairs(paths: Iterable[Path]) -> list[Pair]:
    rows = (line.split("\t") for path in paths for line in read_lines(path))
    return [(source, target) for source, target in rows]


def main() -> None:
    methods = {"rare-words": select_rare_word_pairs, "numbers": substitute_number_words}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method", choices=methods)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--count", type=int, required=True)
    arguments = parser.parse_args()
    pairs = methods[arguments.method](read_pairs(arguments.paths), arguments.count, Random(1))
    sys.stdout.writelines(f"{source}\t{target}\n" for source, target in pairs)


if __name__ == "__main__":
    main()
