"""BLEU and chrF, computed by sacreBLEU."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import regex

from nmt_core.text.language_codes import LanguageCode

if TYPE_CHECKING:
    from sacrebleu import BLEU, CHRF

# The sacreBLEU tokenizers that need no dictionary and no downloaded model.
BLEU_TOKENIZERS = ("13a", "intl", "zh", "char", "none")
BLEU_ORDER = 4

# Scripts in which spaces do not separate all words. Line_Break=SA covers Thai, Lao, Khmer, Myanmar
# and the Tai scripts. Korean attaches its particles to the preceding word.
_UNSEGMENTED = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Tibetan}\p{Yi}\p{Javanese}\p{Balinese}"
    r"\p{Line_Break=SA}]"
)
_HAN = regex.compile(r"\p{Han}")
# As a fraction of the unsegmented characters. Chinese text may quote a few kana.
MIN_CHINESE_HAN_SHARE = 0.95


class QualityScores(NamedTuple):
    bleu: float
    chrf: float
    signature: str


class Metrics(NamedTuple):
    bleu: BLEU
    chrf: CHRF

    def get_signature(self) -> str:
        """Return sacreBLEU's description of the BLEU settings, once `bleu` has read references."""
        order = self.bleu.max_ngram_order
        return f"{self.bleu.get_signature()}{'' if order == BLEU_ORDER else f'|order:{order}'}"


def create_metrics(
    references: Sequence[str], tokenize: str | None = None, language: str | None = None
) -> Metrics:
    """Return BLEU and chrF, configured for `references`.

    Args:
        references: The detokenized references, one per translation.
        tokenize: BLEU's tokenizer. None selects it from the script of `references`.
        language: The target language code, which distinguishes Japanese from Chinese.
    """
    from sacrebleu import BLEU, CHRF  # Slow to import, and not needed by --help or scoring.

    # `force` only suppresses a warning about pre-tokenized text.
    bleu = BLEU(tokenize=tokenize or _select_tokenizer(references, language), force=True)
    # If no reference has a 4-gram, standard BLEU is 0 even for identical text.
    if all(len(bleu.tokenizer(line).split()) < BLEU_ORDER for line in references):
        bleu.max_ngram_order = max(1, *(len(bleu.tokenizer(line).split()) for line in references))
    return Metrics(bleu, CHRF())


def compute_quality_scores(
    translations: Sequence[str],
    references: Sequence[str],
    tokenize: str | None = None,
    language: str | None = None,
) -> QualityScores:
    """Return corpus BLEU and chrF of the detokenized `translations`. See `create_metrics`."""
    metrics = create_metrics(references, tokenize, language)
    bleu, chrf = (metric.corpus_score(translations, [references]).score for metric in metrics)
    return QualityScores(bleu, chrf, metrics.get_signature())


def _select_tokenizer(references: Sequence[str], language: str | None) -> str:
    """Select 13a for text that spaces separate into words, zh for Chinese, and otherwise char."""
    text = "\n".join(references)
    unsegmented_count = len(_UNSEGMENTED.findall(text))
    if unsegmented_count <= len(text.split()):
        return "13a"
    is_japanese = LanguageCode.parse(language or "").language in ("ja", "jpn")
    is_han = len(_HAN.findall(text)) >= MIN_CHINESE_HAN_SHARE * unsegmented_count
    return "zh" if is_han and not is_japanese else "char"
