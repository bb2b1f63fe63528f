"""SRT and WebVTT subtitles. A sentence is translated whole, across lines and cues."""

import html
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import zip_longest

from nmt_core.formats.documents import DocumentSource
from nmt_core.formats.languages import LanguagePair, format_language_tag
from nmt_core.formats.line_breaking import balance_codes, split_proportionally
from nmt_core.formats.subtitle_cues import MARKUP, PAIRED_TAG, Cue, Line, parse_cues
from nmt_core.text.edits import Edit, apply_edits
from nmt_core.text.inline_codes import CodeKind, InlineCode, Segment, compute_nesting
from nmt_core.text.sentences import UNSPACED_SCRIPTS, split_sentences

MAX_SENTENCE_CUES = 5
MAX_SENTENCE_LINES = 20
MAX_PAUSE_SECONDS = 2.0  # between the cues of one sentence
# If fewer cues end in punctuation, its absence does not show that a sentence continues.
MIN_PUNCTUATED_FRACTION = 0.3

_SENTENCE_END = re.compile(r"""[.!?…。！？؟।:][\s"'”’»)\]」]*+\Z""")
_SPEAKER_LABEL = re.compile(r"[A-Z][A-Z .'\d]{1,30}: ")
_VOICE_TAG = re.compile(r"<v[\s.][^<>]*+>")
_LANGUAGE_HEADER = re.compile(r"WEBVTT.*\n(?:.*\S.*\n){0,20}?Language: *([\w-]+)")
_UNSPACED_BOUNDARY = re.compile(f"[{UNSPACED_SCRIPTS}]{{2}}")
# SRT has no escape sequences, so these are replaced by characters that look alike.
_SRT_SYNTAX = re.compile(r"[-–—]++ ?>|<(?= ?[/A-Za-z]|[^<>\s]*+>)|\{(?=\\)|\\(?=[Nh])")
_SRT_REPLACEMENTS = {"<": "‹", "{": "｛", "\\": "＼"}

type Sentence = list[list[Line]]  # its lines, grouped by cue


class SubtitleDocument:
    """A `DocumentFormat` that replaces cue text, and keeps numbers, timings, styles and notes."""

    def __init__(self, source: DocumentSource) -> None:
        source.check_size()
        self._decoded = source.decode_content()
        self._text = self._decoded.text
        self._source_lang = source.model_languages[0]
        self._target_lang = format_language_tag(source.model_languages[1])
        self._is_webvtt = self._text.lstrip().startswith("WEBVTT")
        self._language_header = _LANGUAGE_HEADER.match(self._text)
        cues = [cue for cue in parse_cues(self._text, source.path, self._is_webvtt) if cue.lines]
        endings = [_SENTENCE_END.search(self._get_words(cue.lines[-1])) for cue in cues]
        self._is_punctuated = sum(map(bool, endings)) >= MIN_PUNCTUATED_FRACTION * len(cues)
        self._sentences = [
            list(map(self._include_paired_tags, sentence)) for sentence in self._group_lines(cues)
        ]
        self._segments = [
            self._extract_segment([line for lines in sentence for line in lines])
            for sentence in self._sentences
        ]

    def get_languages(self) -> list[LanguagePair]:
        return [(self._language_header[1], None)] if self._language_header else []

    def extract_segments(self) -> list[Segment]:
        return self._segments

    def merge_translations(self, translations: Sequence[Segment | None]) -> bytes:
        edits = []
        if self._language_header and self._target_lang:
            edits.append(Edit(*self._language_header.span(1), self._target_lang))
        rows = zip(self._sentences, self._segments, translations, strict=True)
        for sentence, source, translation in rows:
            if translation and translation != source:
                edits += self._replace_sentence(sentence, translation)
        return self._decoded.encode_unicode(apply_edits(self._text, edits))

    def _group_lines(self, cues: list[Cue]) -> list[Sentence]:
        sentences: list[Sentence] = []
        for previous_cue, cue in zip([None, *cues], cues, strict=False):
            for index, line in enumerate(cue.lines):
                if index and self._continues_sentence(sentences[-1], line):
                    sentences[-1][-1].append(line)
                elif (
                    not index
                    and previous_cue
                    and self._continues_in_cue(sentences[-1], previous_cue, cue)
                ):
                    sentences[-1].append([line])
                else:
                    sentences.append([[line]])
        return sentences

    def _continues_sentence(self, sentence: Sentence, line: Line) -> bool:
        previous = sentence[-1][-1]
        before, after = self._get_words(previous), self._get_words(line)
        voice = _VOICE_TAG.search(self._text, line.start, line.text_start)
        if (
            line.starts_turn
            or previous.is_description
            or _SPEAKER_LABEL.match(after)
            or (voice and voice[0] not in self._text[sentence[-1][0].start : previous.end])
            or sum(map(len, sentence)) >= MAX_SENTENCE_LINES
        ):
            return False
        if not _SENTENCE_END.search(before):
            return True
        if re.search(r"\w\.\Z", before):  # The period may be that of an abbreviation.
            ranges = split_sentences(f"{before} {after}", self._source_lang)
            return all(end != len(before) for _, end in ranges)
        return before[-1] in ".…:" and after[:1].islower()

    def _continues_in_cue(self, sentence: Sentence, previous_cue: Cue, cue: Cue) -> bool:
        before, after = self._get_words(sentence[-1][-1]), self._get_words(cue.lines[0])
        # A title or a caption also lacks final punctuation, but is short or in capitals.
        is_title = (before.isupper() and not after.isupper()) or (
            after[:1].isupper() and len(sentence[-1]) == 1 and len(before.split()) < 3
        )
        return (
            len(sentence) < MAX_SENTENCE_CUES
            and -0.1 <= cue.start_seconds - previous_cue.end_seconds <= MAX_PAUSE_SECONDS
            and (
                after[:1].islower() or before[-1:] == "," or (self._is_punctuated and not is_title)
            )
            and self._continues_sentence(sentence, cue.lines[0])
            and self._has_movable_markup(sentence[-1])
            and self._has_movable_markup(cue.lines)
        )

    def _has_movable_markup(self, lines: list[Line]) -> bool:
        """Return whether the text of `lines` has only tag pairs, which are valid in any cue."""
        codes = self._extract_segment(self._include_paired_tags(lines)).inline_codes
        return len(compute_nesting(codes).partners) == len(codes)

    def _include_paired_tags(self, lines: list[Line]) -> list[Line]:
        """Extend the text of `lines` over the tags around it, if a tag within it may pair them."""
        if not any(PAIRED_TAG.search(self._text, each.text_start, each.text_end) for each in lines):
            return lines
        extended_lines = []
        for line in lines:
            start, end = line.text_start, line.text_end
            for tag in reversed(list(PAIRED_TAG.finditer(self._text, line.start, start))):
                if tag.end() == start and not _VOICE_TAG.match(tag[0]):
                    start = tag.start()
            while (end_tag := PAIRED_TAG.match(self._text, end, line.end)) and end_tag[0] != "</v>":
                end = end_tag.end()
            extended_lines.append(line._replace(text_start=start, text_end=end))
        return extended_lines

    def _get_words(self, line: Line) -> str:
        return MARKUP.sub("", self._text[line.text_start : line.text_end])

    def _extract_segment(self, lines: list[Line]) -> Segment:
        text = ""
        for line in lines:
            part = self._text[line.text_start : line.text_end]
            text += " " * bool(text and not _UNSPACED_BOUNDARY.match(text[-1] + part[0])) + part
        return Segment.from_parts(self._iterate_parts(text))

    def _iterate_parts(self, text: str) -> Iterator[str | InlineCode]:
        decode = html.unescape if self._is_webvtt else str
        offset = 0
        for match in MARKUP.finditer(text):
            yield decode(text[offset : match.start()])
            markup, offset = match[0], match.end()
            if tag := PAIRED_TAG.match(markup):
                kind = CodeKind.CLOSING if markup[1] == "/" else CodeKind.OPENING
                yield InlineCode(markup, kind, tag[1].lower())
            else:  # Overrides and timestamps apply to the text that follows them.
                yield InlineCode(markup, is_ordered=markup[0] == "{" or markup[1].isdecimal())
        yield decode(text[offset:])

    def _replace_sentence(self, sentence: Sentence, translation: Segment) -> Iterator[Edit]:
        text = " ".join(re.split("[ \t\r\n]+", translation.text.strip()))
        if not self._is_webvtt:
            text = _SRT_SYNTAX.sub(lambda match: _SRT_REPLACEMENTS.get(match[0], "→"), text)
        weights = [[line.text_end - line.text_start for line in lines] for lines in sentence]
        segment = Segment(text, translation.inline_codes)
        cue_texts = balance_codes(split_proportionally(segment, list(map(sum, weights))))
        # If there are fewer words than cues, the last word stays on screen.
        cue_texts += cue_texts[-1:] * (len(sentence) - len(cue_texts))
        for lines, line_weights, cue_text in zip(sentence, weights, cue_texts, strict=True):
            previous_end = 0
            for line, part in zip_longest(lines, split_proportionally(cue_text, line_weights)):
                if part is None:  # Delete the line break too: an empty line would end the cue.
                    markup = MARKUP.finditer(self._text, previous_end, line.text_start)
                    yield Edit(previous_end, line.text_end, "".join(each[0] for each in markup))
                else:
                    yield Edit(line.text_start, line.text_end, self._serialize_segment(part))
                previous_end = line.text_end

    def _serialize_segment(self, segment: Segment) -> str:
        return segment.serialize_parts(
            partial(html.escape, quote=False) if self._is_webvtt else str
        )
