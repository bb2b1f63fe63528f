"""Finds out-of-vocabulary names, which are copied because the model would misspell them."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cache, cached_property, lru_cache
from itertools import chain

from nmt_core.text.cleaning import normalize_text
from nmt_core.text.orthography import BREAK_HINTS
from nmt_core.text.sentences import FILLER, Range
from nmt_core.text.tokenizers import SPACE_MARK, Tokenizer

MAX_RARE_WORD_COUNT = 2
# Exports contain the known words, so a word that is in fewer distinct sources must not be listed.
MIN_SENTENCE_COUNT = 5
# The fraction of rare capitalized words that must occur unchanged in the targets. It is at least
# 0.5 from English into French or German, and below 0.1 from German or into Chinese.
MIN_COPIED_FRACTION = 1 / 3
# Every sentence-initial word is capitalized. If it shares a prefix of this length with a known
# word, it is usually an inflected form, which the model can translate from its subwords.
STEM_LENGTH = 5
_SENTENCE_START = re.compile(r"(?:\A|[\n!?]|\b[^\WA-Z]\w*\.)\W*\Z")  # but not after "Mr."
_NAME_SEPARATOR = re.compile(r"[ -]|(?<!\w{5})\. ")
# Combining accents and line-break hints may occur between the letters of a word.
_INTRA_WORD_MARKS = f"\u0300-\u036f{BREAK_HINTS}"
# A word with a digit, such as A380, is a number.
_WORD = re.compile(
    rf"(?<![\w{_INTRA_WORD_MARKS}])(?:[^\W\d_]++[{_INTRA_WORD_MARKS}]*+)++(?![\w{FILLER}])"
)


def learn_known_words(sources: str, targets: str, tokenizer: Tokenizer) -> str | None:
    """Return the frequent multi-token words that the corpus translates, separated by spaces.

    `sources` and `targets` have one sentence per line. Return None if capitalization does not
    predict that a word is copied to the target.
    """
    source_counts, target_counts = _count_words(sources), _count_words(targets)
    if 2 * sum(map(str.isupper, source_counts)) > len(source_counts):
        return None
    capitalized = [word for word in source_counts if word.lower() not in source_counts]
    rare = [word for word in capitalized if source_counts[word] <= MAX_RARE_WORD_COUNT]
    if sum(word in target_counts for word in rare) <= MIN_COPIED_FRACTION * len(rare):
        return None
    copied = {word for word in capitalized if 2 * target_counts[word] > source_counts[word]}
    translated = {word.lower() for word in source_counts if word not in copied}
    frequent = sorted(translated & find_frequent_words(sources.split("\n")))
    encoded = zip(frequent, tokenizer.encode(frequent), strict=True)
    return " ".join(word for word, ids in encoded if len(ids) > 1)


def find_frequent_words(sources: Iterable[str]) -> set[str]:
    """Return in lowercase the words that are in at least MIN_SENTENCE_COUNT distinct `sources`."""
    find_words = cache(lambda token: [word.lower() for word in _WORD.findall(token)])
    line_words = (set().union(*map(find_words, line.split())) for line in set(sources))
    counts = Counter(chain.from_iterable(line_words))
    return {word for word, count in counts.items() if count >= MIN_SENTENCE_COUNT}


def _count_words(text: str) -> Counter[str]:
    """Matching `_WORD` once per distinct token is faster than matching all of `text`."""
    counts: Counter[str] = Counter()
    for token, count in Counter(text.split()).items():
        for word in _WORD.findall(token):
            counts[word] += count
    return counts


class NameFinder:
    """Finds capitalized multi-token words that are not in the space-separated `known_words`."""

    def __init__(self, known_words: str, tokenizer: Tokenizer) -> None:
        self._known_words = frozenset(known_words.split())
        self._tokenizer = tokenizer
        self._is_name = lru_cache(maxsize=10_000)(self._is_unknown_word)

    def __call__(self, text: str) -> list[Range]:
        """Return the name ranges of `text`. Adjacent names merge: "Prof. Jean-Luc Picard"."""
        names: list[Range] = []
        for word in _WORD.finditer(text):
            if word[0] != word[0].lower() and self._is_name(word[0]):
                is_continuation = names and _NAME_SEPARATOR.fullmatch(
                    text, names[-1][1], word.start()
                )
                names.append((names.pop()[0] if is_continuation else word.start(), word.end()))
        return [name for name in names if not self._is_sentence_initial_word(text, *name)]

    def _is_sentence_initial_word(self, text: str, start: int, end: int) -> bool:
        word = text[start:end]
        is_initial = word.isalpha() and _SENTENCE_START.search(text, max(0, start - 40), start)
        return bool(is_initial) and word[:STEM_LENGTH].lower() in self._stems

    @cached_property
    def _stems(self) -> set[str]:
        word_tokens = (
            token[1:] for token in self._tokenizer.tokens if token.startswith(SPACE_MARK)
        )
        return {word[:STEM_LENGTH] for word in (*self._known_words, *word_tokens)}

    def _is_unknown_word(self, word: str) -> bool:
        word = normalize_text(re.sub(f"[{BREAK_HINTS}]", "", word))
        forms = self._tokenizer.encode([word, word.lower(), word.title()])
        return word.lower() not in self._known_words and all(len(ids) > 1 for ids in forms)
