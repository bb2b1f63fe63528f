"""Creates the model card of an export, which must not disclose rare words of the corpus."""

from msgspec.structs import replace

from nmt_core.artifacts.lineage import find_training_text, iterate_lineage
from nmt_core.artifacts.run_directory import ModelCard, RunDirectory, RunRecord
from nmt_core.fileio.reading import read_lines
from nmt_core.text.names import MIN_SENTENCE_COUNT, find_frequent_words


def create_export_card(run: RunDirectory, record: RunRecord | None = None) -> ModelCard:
    """Return the card of `run` without rare corpus words, which early runs listed.

    If no training text is left to count them in, the card has no word list at all.
    """
    card = (record or run.read_record()).card
    orthography = card.orthography
    if orthography.known_words is None or orthography.known_words_min_count >= MIN_SENTENCE_COUNT:
        return card
    known_words = None
    if texts := list(filter(None, map(find_training_text, iterate_lineage(run)))):
        frequent = find_frequent_words(line for source, _ in texts for line in read_lines(source))
        known_words = " ".join(word for word in orthography.known_words.split() if word in frequent)
    orthography = replace(
        orthography, known_words=known_words, known_words_min_count=MIN_SENTENCE_COUNT
    )
    return replace(card, orthography=orthography)
