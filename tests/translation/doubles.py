"""A translator with real tokenizers and a stub engine whose output the test defines."""

from functools import cache

import numpy as np

from nmt_core.config.options import SearchConfig, TextConfig
from nmt_core.corpus.sample import sample_path
from nmt_core.inference.engine import Hypothesis, LoadedModel
from nmt_core.text.orthography import Orthography
from nmt_core.text.vocabulary import learn_tokenizers
from nmt_core.translation.translator import Translator


@cache
def learn_test_tokenizers(kind):
    rows = [row.split("\t") for row in sample_path().read_text("utf-8").splitlines()[:1500]]
    sources, targets = map(list, zip(*rows, strict=True))
    return learn_tokenizers(sources, targets, TextConfig(tokenizer=kind))


class ScriptedEngine:
    """Returns `script(source_text)`, one text or an n-best list. Tokens attend to equal tokens."""

    enforces_constraints = enforces_terms = False

    def __init__(self, tokenizers, script, has_attention, is_truncated):
        self.tokenizers, self.script = tokenizers, script
        self.has_attention, self.is_truncated = has_attention, is_truncated
        self.source_texts, self.call_count = [], 0

    def search(
        self, sources, config, attention=False, sample_keys=None, constrained=True, terms=None
    ):
        self.call_count += 1
        assert all(sources)
        rows = zip(sources, np.broadcast_to(attention, len(sources)), strict=True)
        return [self.create_hypotheses(s, config, flag & self.has_attention) for s, flag in rows]

    def create_hypotheses(self, source, config, with_attention):
        self.source_texts.append(self.tokenizers.source.decode(source))
        texts = self.script(self.source_texts[-1])
        targets = self.tokenizers.target.encode([texts] if isinstance(texts, str) else texts)
        return [
            Hypothesis(
                ids,
                -1.0 - rank,
                self.is_truncated,
                compute_attention(source, ids) if with_attention else None,
            )
            for rank, ids in enumerate(targets[: config.n_best])
        ]


def compute_attention(source, target):
    weights = np.equal.outer(target, source).astype(np.float32) + 1e-4
    return weights / weights.sum(axis=1, keepdims=True)


def make_scripted_translator(
    script=str,
    kind="subword",
    max_source_length=40,
    has_attention=True,
    is_truncated=False,
    orthography=None,
    tokenizers=None,
    **options,
):
    tokenizers = tokenizers or learn_test_tokenizers(kind)
    model = LoadedModel(
        tokenizers=tokenizers,
        engine=ScriptedEngine(tokenizers, script, has_attention, is_truncated),
        source_lang="en",
        target_lang="fr",
        search=SearchConfig(),
        max_source_length=max_source_length,
        supports_placeholders=kind == "subword",
        orthography=orthography or Orthography(),
    )
    return Translator(model, **options)
