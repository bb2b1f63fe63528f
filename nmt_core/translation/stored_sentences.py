"""Takes the lines and sentences that a translation memory has out of the model's input."""

from nmt_core.text.inline_codes import CODE_MARKER
from nmt_core.translation.memory import TranslationMemory
from nmt_core.translation.postprocessing import Translation
from nmt_core.translation.segmentation import SourceSentence


def skip_stored_sentences(
    memory: TranslationMemory, line: str, sentences: list[SourceSentence]
) -> list[SourceSentence]:
    """Return `sentences` with no token IDs for `line`, or for each sentence, that `memory` has."""
    if not memory:
        return sentences
    if _find_translation(memory, line):
        return [_create_skipped_sentence(line, 0, len(line))]
    groups: list[list[SourceSentence]] = []  # A long sentence has several parts.
    for sentence in sentences:
        if groups and sentence.is_continuation:
            groups[-1].append(sentence)
        else:
            groups.append([sentence])
    result = []
    for parts in groups:
        start, end = parts[0].start, parts[-1].end
        is_stored = end - start < len(line) and _find_translation(memory, line[start:end])
        result += [_create_skipped_sentence(line, start, end)] if is_stored else parts
    return result


def find_stored_translation(
    memory: TranslationMemory, line: str, sentence: SourceSentence
) -> Translation | None:
    """Return the translation that `memory` has for `sentence` of `line`, or None."""
    text = _find_translation(memory, line[sentence.start : sentence.end])
    return Translation(text) if text else None


def _find_translation(memory: TranslationMemory, text: str) -> str | None:
    """Text with inline codes is matched as a whole segment, by `TranslationMemory.find_segment`."""
    return None if CODE_MARKER in text else memory.find_translation(text)


def _create_skipped_sentence(line: str, start: int, end: int) -> SourceSentence:
    return SourceSentence(start, end, line[start:end], (), (), "", [], False)
