"""Prints the sample corpus: pairs with French gender and number agreement, and elision.

python -m tools.sample_corpus.grammar > nmt_core/corpus/sample/sample.en-fr.txt
"""

import re
import sys
from collections.abc import Iterator
from random import Random
from typing import NamedTuple

from tools.sample_corpus import lexicon
from tools.sample_corpus.lexicon import Adjective, Noun, Verb

PAIR_COUNT = 6000
JE, IL, NOUS, VOUS, ILS = range(5)
VOWELS = "aeiouéèhAEIOU"  # every h in the lexicon is mute

SentencePair = tuple[str, str]


class Phrase(NamedTuple):
    english: str
    french: str
    person: int = IL
    feminine: bool = False


PRONOUNS = [
    Phrase("I", "je", JE),
    Phrase("he", "il"),
    Phrase("she", "elle", feminine=True),
    Phrase("we", "nous", NOUS),
    Phrase("you", "vous", VOUS),
    Phrase("they", "ils", ILS),
]


def inflect_adjective(adjective: Adjective, feminine: bool, plural: bool) -> str:
    return adjective.french[feminine + 2 * plural]


def prepend_word(word: str, rest: str) -> str:
    return f"{lexicon.PREVOCALIC_FORMS.get(word, word) if rest[0] in VOWELS else word} {rest}"


def generate_noun_phrase(
    random: Random,
    animate: bool,
    definite: bool = True,
    negated: bool = False,
    without_adjective: bool = False,
) -> Phrase:
    noun: Noun = random.choice(lexicon.ANIMATE_NOUNS if animate else lexicon.INANIMATE_NOUNS)
    plural = random.random() < 0.35
    english, french = noun.english[plural], noun.french[plural]
    precedes = False
    if not without_adjective and random.random() < 0.5:
        adjective = random.choice(
            lexicon.ANIMATE_ADJECTIVES if animate else lexicon.INANIMATE_ADJECTIVES
        )
        form, precedes = inflect_adjective(adjective, noun.feminine, plural), adjective.precedes
        english = f"{adjective.english} {english}"
        # "vieux" is also the plural, which keeps its form before a vowel.
        prenominal_phrase = f"{form} {french}" if plural else prepend_word(form, french)
        french = prenominal_phrase if precedes else f"{french} {form}"

    forms = random.choice(lexicon.DEFINITE) if definite else lexicon.INDEFINITE
    article, determiner = forms[plural], forms[4 if plural else 2 + noun.feminine]
    if not definite and negated:
        article, determiner = "any" if plural else "a", "de"
    elif not definite and plural and random.random() < 0.6:
        article, determiner = random.choice(list(lexicon.NUMERALS.items()))
    elif determiner == "des" and precedes:
        determiner = "de"
    if article == "a" and english[0] in "aeiou":
        article = "an"
    person = ILS if plural else IL
    return Phrase(f"{article} {english}", prepend_word(determiner, french), person, noun.feminine)


def generate_name(random: Random) -> Phrase:
    word, feminine = random.choice(list(lexicon.NAMES.items()))
    return Phrase(word, word, IL, feminine)


def generate_subject(random: Random, without_adjective: bool = False) -> Phrase:
    draw = random.random()
    if draw < 0.35:
        return random.choice(PRONOUNS)
    if draw > 0.6:
        return generate_noun_phrase(random, animate=True, without_adjective=without_adjective)
    one, other = generate_name(random), generate_name(random)
    if draw < 0.53 or one == other:
        return one
    english, french = f"{one.english} and {other.english}", f"{one.french} et {other.french}"
    return Phrase(english, french, ILS, one.feminine and other.feminine)


def build_clause(subject: Phrase, verb: Verb | None, rest: Phrase, mood: str) -> SentencePair:
    """Join the parts as a statement, a negation or a question. A `verb` of None is "to be"."""
    is_third_singular = subject.person == IL
    if verb:
        auxiliary, finite, base = (
            "does" if is_third_singular else "do",
            verb.english[is_third_singular],
            verb.english[0],
        )
    else:
        auxiliary = finite = {JE: "am", IL: "is"}.get(subject.person, "are")
        base = ""
    french = (verb.french if verb else lexicon.BE)[subject.person]
    if mood == "negation":
        return (
            f"{subject.english} {auxiliary} not {base} {rest.english}.",
            f"{subject.french} ne {french} pas {rest.french}.",
        )
    if mood == "question":
        return (
            f"{auxiliary} {subject.english} {base} {rest.english}?",
            f"est-ce que {subject.french} {french} {rest.french} ?",
        )
    return (
        f"{subject.english} {finite} {rest.english}.",
        f"{subject.french} {french} {rest.french}.",
    )


def generate_transitive_clause(random: Random, mood: str) -> SentencePair:
    subject, verb = (
        generate_subject(random),
        random.choice(lexicon.PERCEPTION_VERBS + lexicon.POSSESSION_VERBS),
    )
    animate = verb in lexicon.PERCEPTION_VERBS and random.random() < 0.4
    if animate and random.random() < 0.3:
        return build_clause(subject, verb, generate_name(random), mood)
    definite = verb.english[0] == "like" or random.random() < 0.45
    return build_clause(
        subject, verb, generate_noun_phrase(random, animate, definite, mood == "negation"), mood
    )


def generate_copular_clause(random: Random, mood: str) -> SentencePair:
    if random.random() < 0.5:
        subject, adjectives = (
            generate_subject(random, without_adjective=True),
            lexicon.ANIMATE_ADJECTIVES,
        )
    else:
        subject, adjectives = (
            generate_noun_phrase(random, False, without_adjective=True),
            lexicon.INANIMATE_ADJECTIVES,
        )
    adjective = random.choice(adjectives)
    form = inflect_adjective(adjective, subject.feminine, subject.person in (NOUS, ILS))
    return build_clause(subject, None, Phrase(adjective.english, form), mood)


def generate_locative_clause(random: Random, mood: str) -> SentencePair:
    if mood == "question":
        subject = generate_noun_phrase(random, animate=random.random() < 0.4)
        verb = "are" if subject.person == ILS else "is"
        return (
            f"where {verb} {subject.english}?",
            f"où {lexicon.BE[subject.person]} {subject.french} ?",
        )
    city = random.choice(lexicon.CITIES)
    location_verb = random.choice([lexicon.LIVE, lexicon.WORK, None])
    return build_clause(
        generate_subject(random), location_verb, Phrase(f"in {city}", f"à {city}"), mood
    )


def generate_template_pairs() -> Iterator[SentencePair]:
    for templates, fillers in (
        (lexicon.LOCATION_TEMPLATES, lexicon.LOCATIONS),
        (lexicon.ORDER_TEMPLATES, lexicon.ORDERS),
    ):
        for english, french in templates.items():
            for filler, translation in fillers.items():
                yield english.format(filler), french.format(translation)
    for english, french in lexicon.GREETINGS.items():
        terminators = ("?", " ?") if english.endswith("?") else (".", ".")
        for vocative in ["", *(f", {word}" for word in lexicon.NAMES)]:
            yield (
                english.rstrip("?") + vocative + terminators[0],
                french.rstrip(" ?") + vocative + terminators[1],
            )


def apply_orthography(english: str, french: str) -> SentencePair:
    english = " ".join(english.split())
    french = re.sub(rf"\b(j|n|d|qu|l)[ea] (?=[{VOWELS}])", r"\1'", french)
    return english[0].upper() + english[1:], french[0].upper() + french[1:]


def generate_sample() -> str:
    random = Random(1)
    pairs = dict(apply_orthography(*pair) for pair in generate_template_pairs())
    while len(pairs) < PAIR_COUNT:
        (rule,) = random.choices(
            [generate_transitive_clause, generate_copular_clause, generate_locative_clause],
            [6, 2.5, 1.5],
        )
        (mood,) = random.choices(["statement", "negation", "question"], [2, 1, 1])
        pairs.setdefault(*apply_orthography(*rule(random, mood)))
    rows = [f"{english}\t{french}\n" for english, french in pairs.items()]
    random.shuffle(rows)
    return "".join(rows)


if __name__ == "__main__":
    sys.stdout.buffer.write(generate_sample().encode())
