"""A toy multi-parallel corpus, which a tiny model learns: sequences of number words."""

import shutil
from pathlib import Path
from random import Random

WORDS = {
    "en": ["one", "two", "three", "four", "five", "six"],
    "fr": ["un", "deux", "trois", "quatre", "cinq", "six"],
    "deu": ["eins", "zwei", "drei", "vier", "fünf", "sechs"],
}


def spell_numbers(numbers, language):
    """Only German is capitalized and terminated, so the directions have different text rules."""
    text = " ".join(WORDS[language][number] for number in numbers)
    return f"{text.capitalize()}." if language == "deu" else text


def write_number_corpus(directory, languages, pair_count, seed=0):
    """Write two aligned files, with `languages` as their suffixes, and return their paths."""
    rng = Random(seed)
    rows = [rng.choices(range(6), k=rng.randint(3, 5)) for _ in range(pair_count)]
    paths = [directory / f"{'-'.join(languages)}-{seed}.{language}" for language in languages]
    for path, language in zip(paths, languages, strict=True):
        path.write_text("".join(f"{spell_numbers(row, language)}\n" for row in rows), "utf-8")
    return paths


def unpack_stored_run(version, directory):
    """Return a run on this corpus: en to fr in version 2, en to fr and deu and back in 3."""
    shutil.unpack_archive(Path(__file__).parent / f"formats/version-{version}.tar.xz", directory)
    return directory / "run"
