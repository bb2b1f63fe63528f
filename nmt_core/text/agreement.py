"""The words that vary when a glossary term agrees with its context, by target language.

The rules know no part of speech, so some forms are not words. The model selects among them.
"""

import re
import unicodedata

from nmt_core.text.language_codes import LanguageCode

MIN_WORD_LENGTH = 4  # A shorter word with a new ending is often an unrelated word.

_IBERIAN = {"o": "a os as", "or": "ora ores oras", "e": "es"}
# By language: each ending of a base form, and its replacements. The longest ending applies.
_ENDINGS = {
    "de": {"": "e em en er es", "e": "em en er es"},
    "es": _IBERIAN | {"l": "les", "z": "ces", "ar": "ares", "és": "esa eses esas"},
    "fr": {
        **{"e": "es", "é": "ée és ées", "i": "ie is ies", "u": "ue us ues", "ou": "", "au": "aux"},
        **{"t": "te ts tes", "d": "de ds des", "s": "se ses", "eux": "euse euses"},
        **{"f": "ve fs ves", "c": "que che cs ques ches", "er": "ère ers ères"},
        **{
            "al": "ale aux ales",
            "el": "elle els elles",
            "en": "enne ens ennes",
            "in": "ine ins ines",
        },
        **{"eur": "eure euse rice eurs eures euses rices", "et": "ète ette ets ètes ettes"},
    },
    "it": {"o": "a i e", "e": "i", "co": "ca ci chi che", "go": "ga gi ghi ghe", "io": "ia i ie"},
    "nl": {"": "e", "e": "", "ief": "ieve", "eel": "ele", "aal": "ale"},
    "pt": _IBERIAN | {"al": "ais", "el": "eis", "ar": "ares", "ês": "esa eses esas"},
    "ru": {
        "ый": "ая ое ые ого ому ым ом ой ую ых ыми",
        "ий": "ая ое ие ого ому им ом ой ую их ими яя ее его ему ем ей юю",
    },
}
# By language: groups of words that differ only by the gender or the first sound of the next word.
# An elided word is listed without its apostrophe.
_DETERMINERS = {
    "de": "der die das den dem des, ein eine einen einem einer eines, im in, zum zur, dieser diese "
    "dieses diesen diesem, mein meine meinen meinem meiner, kein keine keinen",
    "en": "a an",
    "es": "el la, los las, un una, este esta, estos estas, ese esa, del de, al a",
    "fr": "le la l, un une, ce cet cette, mon ma, ton ta, son sa, de du d, à au, que qu",
    "it": "il lo la l, i gli le, un uno una, questo questa, del dello della dell, dei degli delle, "
    "al allo alla all, nel nello nella nell",
    "nl": "de het, deze dit, die dat",
    "pt": "o a, os as, um uma, este esta, do da, dos das, no na, ao à, meu minha, seu sua",
}
# By language: the words that take another form before a vowel.
_ELIDABLE_WORDS = {
    "fr": "le la de du au ce ma ta sa que ne me te se je",
    "it": "il lo la una del dello della al allo alla nel nello nella",
}


def list_elidable_words(language: str | None) -> list[str]:
    """Return the words that cannot precede a vowel, in lowercase and capitalized."""
    words = _ELIDABLE_WORDS.get(_resolve_language(language), "")
    return [*words.split(), *words.title().split()]


def requires_elision(text: str, language: str | None) -> bool | None:
    """Return whether a word is elided before `text`, or None if spelling does not determine it."""
    initial = unicodedata.normalize("NFD", text)[0].lower()
    is_determined = re.fullmatch("[a-gi-xzœ]", initial) and not text[:2].isupper()
    if is_determined and _resolve_language(language) in _ELIDABLE_WORDS:
        return initial in "aeiouœ"
    return None


def list_determiner_groups(language: str | None) -> list[list[str]]:
    """Return the groups among which the next word selects, in lowercase and capitalized."""
    groups = _DETERMINERS.get(_resolve_language(language), "")
    return [
        group.split() for text in (groups, groups.title()) for group in text.split(",") if group
    ]


def list_inflections(word: str, language: str | None) -> list[str]:
    """Return the other forms of `word`. Only a single word with a lowercase ending has any."""
    if len(word) < MIN_WORD_LENGTH or not (word.isalpha() and word[1:].islower()):
        return []
    endings = _ENDINGS.get(_resolve_language(language), {})
    ending = max(filter(word.endswith, endings), key=len, default=None)
    if ending is None:
        return []
    return [word.removesuffix(ending) + replacement for replacement in endings[ending].split()]


def _resolve_language(code: str | None) -> str:
    return (code and LanguageCode.parse(code).resolve_language()) or ""
