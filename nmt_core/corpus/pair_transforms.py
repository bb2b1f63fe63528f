"""Random transforms of a masked training pair. Each returns its input if it does not apply.

A change of case or typography affects only the source, so the target keeps one style.
"""

import re
from random import Random

from nmt_core.corpus.corpus_profile import COMMA, CorpusProfile, TextPair
from nmt_core.text.casing import WORD
from nmt_core.text.placeholders import assign_placeholders
from nmt_core.text.tokens import PLACEHOLDERS

MIN_LIST_TERMS = 200
# A term is repeated in place of a pair of at most this many characters, which loses little data.
MAX_REPLACED_CHARACTERS = 40
# If terms are a smaller fraction of the corpus than this, they are repeated less often.
FULL_TERM_FRACTION = 0.002

_PLACEHOLDER = re.compile(f"[{''.join(PLACEHOLDERS)}]")
_FINAL_PUNCTUATION = re.compile(r"(?<![.\s])\s?[.!?。！？؟।۔]$")
_QUOTATION = re.compile(r"""(?<!\w)(?:['‘](\S.*?)\s?['’]|["“„«]\s?(.+?)\s?["”“»])(?!\w)""")
# A style is repeated to make it more probable.
_DOUBLE_QUOTES = 3 * [('"', '"')] + 2 * [("“", "”")]
_QUOTE_STYLES = [*_DOUBLE_QUOTES, ("‘", "’"), ("'", "'"), ("«", "»"), ("„", "“")]
_CURRENCY_SYMBOLS = {"EUR": "€", "USD": "$", "GBP": "£", "JPY": "¥"}
_CURRENCY_CODE = re.compile(rf"\b({'|'.join(_CURRENCY_SYMBOLS)}) (?={_PLACEHOLDER.pattern})")


def convert_to_uppercase(pair: TextPair, profile: CorpusProfile, rng: Random) -> TextPair:
    if not profile.source.is_cased:
        return pair
    if rng.random() < 0.3:
        pair = remove_final_punctuation(pair, profile, rng)
    return pair._replace(source=pair.source.upper())


def convert_to_title_case(pair: TextPair, profile: CorpusProfile, rng: Random) -> TextPair:
    if not profile.source.is_cased:
        return pair
    if rng.random() < 0.4:
        pair = remove_final_punctuation(pair, profile, rng)
    if rng.random() < 0.25:
        return pair._replace(source=pair.source.title())
    min_length = rng.choice((1, 1, 4))  # Headlines often leave short words in lowercase.
    words = pair.source.split(" ")
    return pair._replace(
        source=" ".join(_capitalize(word) if len(word) >= min_length else word for word in words)
    )


def convert_to_sentence_case(pair: TextPair, profile: CorpusProfile, rng: Random) -> TextPair:
    """Remove the capitals of names, as converting uppercase input to lowercase does."""
    return pair._replace(source=pair.source[:1] + pair.source[1:].lower())


def emphasize_words(pair: TextPair, profile: CorpusProfile, rng: Random) -> TextPair:
    if not profile.source.is_cased:
        return pair
    words = pair.source.split(" ")
    start = rng.randrange(len(words))
    end = start + rng.choice((1, 1, 1, 2))
    words[start:end] = map(str.upper, words[start:end])
    return pair._replace(source=" ".join(words))


def lowercase_initials(pair: TextPair, profile: CorpusProfile, rng: Random) -> TextPair:
    """Lowercase the first word of both sides, unless the corpus always capitalizes one of them."""
    for text, side in zip(pair, (profile.source, profile.target), strict=True):
        word = WORD.match(text)
        if not word or word[0].lower() not in side.lowercase_words or word[0][1:].isupper():
            return pair
    return TextPair(*(text[0].lower() + text[1:] for text in pair))


def remove_final_punctuation(pair: TextPair, profile: CorpusProfile, rng: Random) -> TextPair:
    if not all(map(_FINAL_PUNCTUATION.search, pair)):
        return pair
    return TextPair(*(_FINAL_PUNCTUATION.sub("", text).lstrip("¿¡") for text in pair))


def extract_clause(pair: TextPair, profile: CorpusProfile, rng: Random) -> TextPair:
    clauses = _split_clauses(pair)
    if clauses is None:
        return pair
    clause = rng.choice((clauses[0], clauses[2]))
    return remove_final_punctuation(clause, profile, rng) if rng.random() < 0.5 else clause


def repeat_term(pair: TextPair, profile: CorpusProfile, rng: Random) -> TextPair:
    """Replace a short pair with a word or phrase of the corpus, capitalized in half the cases."""
    term_fraction = len(profile.term_indices) / profile.pair_count
    if (
        len(pair.source) > MAX_REPLACED_CHARACTERS
        or rng.random() * FULL_TERM_FRACTION >= term_fraction
    ):
        return pair
    term = _sample_term(profile, rng)
    if profile.source.is_cased and rng.random() < 0.5:
        target = _capitalize(term.target) if profile.target.is_cased else term.target
        return TextPair(_capitalize(term.source), target)
    return term


def build_list(pair: TextPair, profile: CorpusProfile, rng: Random) -> TextPair:
    """Replace the pair with a comma-separated list of terms or placeholders, no longer than it."""
    source_comma, target_comma = profile.source.comma, profile.target.comma
    if source_comma is None or target_comma is None:
        return pair
    item_count = rng.randint(3, len(PLACEHOLDERS))
    if rng.random() < 0.15:
        placeholders = assign_placeholders([rng.random() < 0.5] * item_count)
        items = [TextPair(placeholder, placeholder) for placeholder in placeholders]
    elif len(profile.term_indices) >= MIN_LIST_TERMS:
        items = [_sample_term(profile, rng) for _ in range(item_count)]
    else:
        return pair
    while len(items) >= 3:
        sources, targets = zip(*items, strict=True)
        result = TextPair(source_comma.join(sources), target_comma.join(targets))
        if len(result.target) <= len(pair.target):
            return result
        items.pop()
    return pair


def substitute_names(pair: TextPair, profile: CorpusProfile, rng: Random) -> TextPair:
    """Give new spellings to the names that both sides share, which teaches copying."""
    if not profile.cased_words:
        return pair
    source_words, target_words = WORD.findall(pair.source), WORD.findall(pair.target)
    names = [
        word
        for word in dict.fromkeys(filter(profile.is_name, source_words))
        if source_words.count(word) == target_words.count(word)
    ]
    if not names:
        return pair
    replacements = {name: _generate_name(name, profile, rng) for name in names}
    if len(names) == 1 and rng.random() < 0.3:
        replacements[names[0]] += " " + _generate_name(
            rng.choice(profile.cased_words), profile, rng
        )
    return TextPair(
        *(WORD.sub(lambda word: replacements.get(word[0], word[0]), text) for text in pair)
    )


def insert_placeholder(pair: TextPair, profile: CorpusProfile, rng: Random) -> TextPair:
    """Insert a placeholder that has no grammatical role, as an unpaired tag or an emoji does."""
    existing = _PLACEHOLDER.findall(pair.source)
    unused = [placeholder for placeholder in PLACEHOLDERS if placeholder not in existing]
    if len(unused) < 2:  # `renumber_placeholders` needs a gap below the quantities.
        return pair
    inserted, space, position = unused[0], rng.choice(("", " ")), rng.random()
    if position < 0.35:
        return TextPair(*(inserted + space + text for text in pair))
    if position < 0.7:
        return TextPair(*(text + space + inserted for text in pair))
    if clauses := _split_clauses(pair):
        sides = zip(*clauses, strict=True)
        return TextPair(*(head + comma + inserted + space + tail for head, comma, tail in sides))
    source_words, target_words = pair.source.split(" "), pair.target.split(" ")
    if min(len(source_words), len(target_words)) < 3:
        return pair
    fraction = rng.random()  # There is no alignment, so both sides use one relative position.
    for words in source_words, target_words:
        words.insert(1 + int(fraction * (len(words) - 1)), inserted)
    return TextPair(" ".join(source_words), " ".join(target_words))


def rotate_placeholders(pair: TextPair, profile: CorpusProfile, rng: Random) -> TextPair:
    """Shift all placeholders cyclically, so each is trained as a quantity and as a name."""
    shift = rng.randrange(1, len(PLACEHOLDERS))
    return _map_placeholders(pair, PLACEHOLDERS, PLACEHOLDERS[shift:] + PLACEHOLDERS[:shift])


def renumber_placeholders(pair: TextPair, original: TextPair) -> TextPair:
    """Restore the order of `assign_placeholders` after a transform of `original`."""
    placeholders = tuple(dict.fromkeys(_PLACEHOLDER.findall(pair.source)))
    if not placeholders:
        return pair
    quantities = set()
    for placeholder in reversed(PLACEHOLDERS):
        if placeholder not in original.source:
            break
        quantities.add(placeholder)
    assigned = assign_placeholders(placeholder in quantities for placeholder in placeholders)
    return _map_placeholders(pair, placeholders, tuple(assigned))


def add_quotation_marks(pair: TextPair, profile: CorpusProfile, rng: Random) -> TextPair:
    """Quote the pair or its first clause. A quotation of several sentences leaves one mark."""
    if profile.target.quotes is None or any(map(_QUOTATION.search, pair)):
        return pair
    source_open, source_close = rng.choice(_DOUBLE_QUOTES)
    target_open, target_close = profile.target.quotes
    extent = rng.random()
    if extent < 0.25:
        source_close = target_close = ""
    elif extent < 0.4:
        source_open = target_open = ""
    if source_close and (clauses := _split_clauses(pair)):
        head, comma, tail = clauses
        closing = source_close + comma.source
        if comma.source == ", " and rng.random() < 0.7:
            closing = f",{source_close} "
        return TextPair(
            source_open + head.source + closing + tail.source,
            target_open + head.target + target_close + comma.target + tail.target,
        )
    return TextPair(
        source_open + pair.source + source_close, target_open + pair.target + target_close
    )


def vary_typography(pair: TextPair, profile: CorpusProfile, rng: Random) -> TextPair:
    """Vary the quotation marks, apostrophes, dashes and currency notation of the source."""
    opening, closing = rng.choice(_QUOTE_STYLES)
    source = _QUOTATION.sub(lambda match: opening + (match[1] or match[2]) + closing, pair.source)
    source = _CURRENCY_CODE.sub(lambda match: _CURRENCY_SYMBOLS[match[1]], source)
    if rng.random() < 0.2:
        source = re.sub(r"(?<=\w)['’](?=\w)", "'" if "’" in source else "’", source)
        source = re.sub(" [-–—] ", rng.choice((" - ", " – ", " — ", " -- ")), source)
    return pair._replace(source=source)


def append_pair(pair: TextPair, profile: CorpusProfile, rng: Random) -> TextPair:
    """Append a random pair of the corpus that is no longer and has no placeholder."""
    for _ in range(4):
        other = profile.decode_pair(rng.randrange(profile.pair_count))
        if len(other.target) <= len(pair.target) and not _PLACEHOLDER.search(other.source):
            sides = zip(pair, other, strict=True)
            return TextPair(
                *(
                    text + ("" if text.endswith(tuple("。！？")) else " ") + tail
                    for text, tail in sides
                )
            )
    return pair


def _capitalize(text: str) -> str:
    return WORD.sub(lambda word: word[0][0].title() + word[0][1:], text, count=1)


def _map_placeholders(pair: TextPair, old: tuple[str, ...], new: tuple[str, ...]) -> TextPair:
    mapping = dict(zip(old, new, strict=True))
    return TextPair(
        *(_PLACEHOLDER.sub(lambda match: mapping.get(match[0], match[0]), text) for text in pair)
    )


def _sample_term(profile: CorpusProfile, rng: Random) -> TextPair:
    return profile.decode_pair(profile.term_indices[rng.randrange(len(profile.term_indices))])


def _split_clauses(pair: TextPair) -> tuple[TextPair, TextPair, TextPair] | None:
    """Return the head, the comma and the tail, if the only comma of each side is aligned.

    Its relative position must agree and be early. A central comma also agrees if the clauses are
    swapped, and a late one often separates adjectives.
    """
    source_parts, target_parts = (re.split(f"({COMMA.pattern})", text) for text in pair)
    if len(source_parts) != 3 or len(target_parts) != 3:
        return None
    head, comma, tail = map(TextPair, source_parts, target_parts, strict=True)
    source_position = len(head.source) / len(pair.source)
    target_position = len(head.target) / len(pair.target)
    is_aligned = (
        abs(source_position - target_position) < 0.06
        and source_position < 0.4
        and set(_PLACEHOLDER.findall(head.source)) == set(_PLACEHOLDER.findall(head.target))
    )
    return (head, comma, tail) if is_aligned and all(head) and all(tail) else None


def _generate_name(original: str, profile: CorpusProfile, rng: Random) -> str:
    """Splice words of the corpus. The initial is kept, since elision and articles depend on it."""
    initial = original[0].lower()
    if original.isupper():
        letters = (rng.choice(profile.cased_words)[0] for _ in range(rng.randint(1, 4)))
        return (initial + "".join(letters)).upper()
    name = rng.choice(profile.words_by_initial.get(initial, [initial]))[: rng.randint(2, 4)]
    for _ in range(rng.choice((1, 1, 2))):
        words = profile.names if profile.names and rng.random() < 0.7 else profile.cased_words
        name += rng.choice(words)[-rng.randint(2, 5) :]
    return original if name in profile.source.lowercase_words else name.capitalize()
