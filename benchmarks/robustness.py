"""The text pipeline against plain decoding, with each optional rule off, and with changed case.

python -m benchmarks.robustness MODEL test.en test.fr

MODEL is a run or an export. Rules that its dev set disabled are enabled for the ablation.
"""

import argparse
from collections.abc import Callable
from itertools import islice
from pathlib import Path

from msgspec.structs import replace
from sacrebleu import CHRF

from nmt_core.config.options import ReadingConfig
from nmt_core.corpus.readers import read_pairs
from nmt_core.evaluation.metrics import compute_quality_scores
from nmt_core.inference.engine import LoadedModel
from nmt_core.inference.loading import load_model
from nmt_core.text.orthography import RULES
from nmt_core.translation.translator import Translator

CASE_VARIANTS: dict[str, Callable[[str], str]] = {
    "as written": str,
    "upper case": str.upper,
    "title case": lambda text: " ".join(word[:1].upper() + word[1:] for word in text.split(" ")),
}


def decode_plainly(model: LoadedModel, sources: list[str]) -> list[str]:
    """Tokenize, search without constraints and detokenize."""
    encoded = model.tokenizers.source.encode(sources)
    results = model.engine.search(encoded, model.search, constrained=False)
    return [model.tokenizers.target.decode(best.ids) for best, *_ in results]


def translate_without_rules(
    model: LoadedModel, sources: list[str], disabled_rules: tuple[str, ...]
) -> list[str]:
    orthography = replace(model.orthography, disabled_rules=disabled_rules)
    translator = Translator(model._replace(orthography=orthography))
    return [best.text for best, *_ in translator.translate_in_detail(sources, alignments=False)]


def print_ablation(model: LoadedModel, sources: list[str], references: list[str]) -> None:
    """Print BLEU, chrF, and how many translations differ from those with all rules."""
    systems = {
        "pipeline": model.orthography.disabled_rules,
        "all rules": (),
        "no rules": tuple(RULES),
        **{f"without {name}": (name,) for name in RULES},
    }
    translations = {
        rules: translate_without_rules(model, sources, rules) for rules in set(systems.values())
    }
    rows = {"plain decoding": decode_plainly(model, sources)}
    rows |= {label: translations[rules] for label, rules in systems.items()}
    print(f"{'system':30}{'BLEU':>8}{'chrF':>8}{'changed':>9}")
    for label, texts in rows.items():
        scores = compute_quality_scores(texts, references, language=model.target_lang)
        changed_count = sum(map(str.__ne__, texts, rows["all rules"], strict=True))
        print(f"{label:30}{scores.bleu:8.2f}{scores.chrf:8.2f}{changed_count:9}")


def print_case_scores(model: LoadedModel, sources: list[str], references: list[str]) -> None:
    """Print chrF with case ignored, with and without the rule that rewrites case."""
    others = tuple(name for name in model.orthography.disabled_rules if name != "capitals")
    print(f"\n{'source (chrF, case ignored)':30}{'capitals':>10}{'without':>10}")
    for label, convert_case in CASE_VARIANTS.items():
        converted = list(map(convert_case, sources))
        scores = [
            CHRF(lowercase=True).corpus_score(
                translate_without_rules(model, converted, rules), [references]
            )
            for rules in (others, (*others, "capitals"))
        ]
        print(f"{label:30}{scores[0].score:10.2f}{scores[1].score:10.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", nargs="+", type=Path, help="a file of pairs, or two aligned files")
    parser.add_argument("--max-pairs", type=int, help="read only this many pairs")
    arguments = parser.parse_args()
    model = load_model(arguments.model)
    reading = ReadingConfig(source_lang=model.source_lang, target_lang=model.target_lang)
    pairs = list(islice(read_pairs(arguments.data, reading), arguments.max_pairs))
    sources, references = [pair.source for pair in pairs], [pair.target for pair in pairs]
    print_ablation(model, sources, references)
    print_case_scores(model, sources, references)


if __name__ == "__main__":
    main()
