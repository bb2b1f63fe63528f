import pytest
from sacrebleu import BLEU

from nmt_core.evaluation.metrics import compute_quality_scores

SENTENCES = {
    "thai": ("แมวตัวเล็กนอนอยู่บนโต๊ะ", "char"),
    "khmer": ("ឆ្មាតូចដេកនៅលើតុ", "char"),
    "lao": ("ແມວນ້ອຍນອນຢູ່ເທິງໂຕະ", "char"),
    "burmese": ("ကြောင်လေးသည် စားပွဲပေါ်တွင် အိပ်နေသည်။", "char"),
    "tibetan": ("ཞི་མི་ཅོག་ཙེའི་སྟེང་ལ་ཉལ།", "char"),
    "japanese": ("小さい猫が机の上で寝ている。", "char"),
    "kana": ("ねこがねている", "char"),
    "korean": ("고양이가 잡니다", "char"),
    "chinese": ("小猫在桌子上睡觉。", "zh"),
    "hindi": ("छोटी बिल्ली मेज़ पर सो रही है", "13a"),
    "english": ("The word for a cat is 猫 or แมว.", "13a"),
}


@pytest.mark.parametrize("language", SENTENCES)
def test_tokenizer_is_selected_by_script(language):
    text, tokenizer = SENTENCES[language]
    quality = compute_quality_scores([text], [text])
    assert (quality.bleu, quality.chrf) == pytest.approx((100, 100))
    assert f"|tok:{tokenizer}|" in quality.signature
    assert 0 < compute_quality_scores([text[:-2]], [text]).bleu < 99


def test_japanese_without_kana_is_detected_by_language_code():
    assert (
        "|tok:char|"
        in compute_quality_scores(["東京都庁"], ["東京都庁"], language="ja-JP").signature
    )


def test_short_references_limit_the_ngram_order():
    references = ["Open", "Save as", "Close window"]
    quality = compute_quality_scores(references, references)
    assert quality.bleu == pytest.approx(100)
    assert quality.signature.endswith("|order:2")
    # 4 of 5 unigrams and 1 of 2 bigrams match.
    expected = 100 * (4 / 5 * 1 / 2) ** 0.5
    assert compute_quality_scores(
        ["Open", "Save as", "Close door"], references
    ).bleu == pytest.approx(expected)


def test_one_reference_of_four_tokens_gives_standard_bleu():
    references, translations = ["Open", "Save the file now"], ["Open", "Save the file"]
    standard = BLEU()
    expected = standard.corpus_score(translations, [references]).score
    quality = compute_quality_scores(translations, references)
    assert (quality.bleu, quality.signature) == (expected, str(standard.get_signature()))
