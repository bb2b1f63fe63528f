"""Learns vocabularies from cleaned text, and extends existing ones."""

import io
import logging
from collections import Counter
from collections.abc import Iterable, Sequence

import msgspec
from sentencepiece import SentencePieceTrainer

from nmt_core.config.options import TextConfig
from nmt_core.errors import UserError
from nmt_core.text.tokenizers import (
    ESCAPED_SPACE_MARK,
    SPACE_MARK,
    TOKENIZER_CLASSES,
    SubwordTokenizer,
    Tokenizer,
    Tokenizers,
    TokenListTokenizer,
)
from nmt_core.text.tokens import EOS, FIRST_ORDINARY, GO, PAD, PLACEHOLDERS, SPECIAL_TOKENS, UNK

log = logging.getLogger(__name__)

RESERVED_SUBWORD_COUNT = FIRST_ORDINARY + 256  # special tokens, placeholders and bytes
MAX_LISTED_TOKENS = 50_000  # the default size of a word or character vocabulary
# A name in a single pair occurs twice, once on each side, and must not become a subword.
MIN_SUBWORD_COUNT = 3


def select_vocabulary_size(character_count: int) -> int:
    """Return the default subword vocabulary size for a corpus of `character_count` characters.

    A small corpus needs a small vocabulary, so that each subword is frequent. A large corpus can
    train longer subwords, which shorten its sequences.
    """
    for max_character_count, vocabulary_size in (
        (60_000, 1_000),
        (500_000, 2_000),
        (2_000_000, 4_000),
        (6_000_000, 6_000),
        (40_000_000, 8_000),
        (400_000_000, 16_000),
    ):
        if character_count <= max_character_count:
            return vocabulary_size
    return 32_000


def learn_tokenizers(
    sources: Sequence[str],
    targets: Sequence[str],
    config: TextConfig,
    character_count: int | None = None,
    known: Tokenizers | None = None,
) -> Tokenizers:
    """Learn the source and target tokenizers.

    Args:
        sources: The cleaned source sentences of the corpus, or of a sample of it.
        targets: The cleaned target sentences.
        config: The tokenizer type and the vocabulary options.
        character_count: The size of the whole corpus, both sides counted. The default is the size
            of `sources` and `targets`.
        known: Tokenizers to extend up to `config.vocabulary_size`. Their IDs and their other
            options are preserved.
    """
    if known:
        config = msgspec.structs.replace(known.config, vocabulary_size=config.vocabulary_size)
    character_count = character_count or sum(map(len, sources)) + sum(map(len, targets))
    texts = [[*sources, *targets]] if config.joint_vocabulary else [sources, targets]
    base_tokenizers = (known.source, known.target) if known else (None, None)
    models = []
    for lines, base in zip(texts, base_tokenizers, strict=False):
        if config.tokenizer == "subword":
            model = _learn_subwords(lines, config.vocabulary_size, character_count // len(texts))
            models.append(_append_subwords(base, model, config) if base else model)
        else:
            models.append(_learn_token_list(lines, config, base))
    tokenizers = Tokenizers.from_models(models, config)
    actual_size = max(tokenizers.source.size, tokenizers.target.size)
    if actual_size < (config.vocabulary_size or 0):
        log.info(
            "The vocabulary has %d tokens: the corpus is too small for --vocabulary-size %d.",
            actual_size,
            config.vocabulary_size,
        )
    return tokenizers


def add_tags(tokenizers: Tokenizers, tags: Iterable[str]) -> Tokenizers:
    """Return `tokenizers` with the `tags` that the source vocabulary lacks appended to it."""
    source, models = tokenizers.source, tokenizers.models
    new_tags = [tag for tag in dict.fromkeys(tags) if tag not in source.tag_ids]
    if not new_tags:
        return tokenizers
    if isinstance(source, SubwordTokenizer):
        # SentencePiece never encodes text as a control piece.
        models[0] = _append_pieces(source, new_tags, "CONTROL")
    else:
        models[0] = msgspec.json.encode(source.tokens[FIRST_ORDINARY:] + new_tags)
    return Tokenizers.from_models(models, tokenizers.config)


def _learn_subwords(lines: Sequence[str], size: int | None, character_count: int) -> bytes:
    """Return a serialized SentencePiece BPE model of at most `size` tokens."""
    word_counts = Counter(" ".join(lines).replace(SPACE_MARK, ESCAPED_SPACE_MARK).split(" "))
    frequencies: Counter[str] = Counter()
    for word, count in word_counts.items():
        for character in word:
            frequencies[character] += count
    # The rarest characters use the byte fallback, which also trains the byte embeddings.
    max_rare_count = max(1, frequencies.total() // 2_000_000)
    alphabet = [char for char, count in frequencies.most_common() if count > max_rare_count]
    # Add capacity for large alphabets: Chinese characters alone would fill the default size.
    size = size or select_vocabulary_size(character_count) + len(alphabet) // 500 * 500
    _check_vocabulary_size(size, RESERVED_SUBWORD_COUNT + 2)
    excluded_characters = frequencies.keys() - alphabet[: (size - RESERVED_SUBWORD_COUNT) * 4 // 5]
    exclusion_table = dict.fromkeys(map(ord, excluded_characters), " ")
    # One row for each distinct word, with its count. The trainer aborts on very long words.
    rows = [
        f"{filtered_word}\t{count}"
        for word, count in word_counts.items()
        if (filtered_word := word[:1000].translate(exclusion_table).strip(" "))
    ]
    rows = rows or ["a\t1"]
    tokenizer = SubwordTokenizer(_train_sentencepiece(rows, size), TextConfig())
    if rare_count := _count_rare_merges(tokenizer, rows):
        return _train_sentencepiece(rows, tokenizer.size - rare_count)
    return tokenizer.model


def _count_rare_merges(tokenizer: Tokenizer, rows: list[str]) -> int:
    """Count the merges from the first that occurs fewer than MIN_SUBWORD_COUNT times in `rows`.

    BPE merges in order of frequency. With enough capacity, it continues until each word is a token.
    """
    words = (row.rpartition("\t") for row in rows)
    text = "".join(f" {word}" * min(int(count), MIN_SUBWORD_COUNT) for word, _, count in words)
    merges = [token.replace(SPACE_MARK, " ") for token in tokenizer.ordinary_tokens if token[1:]]
    for index, merge in enumerate(merges):
        offset = -1
        for _ in range(MIN_SUBWORD_COUNT):
            if (offset := text.find(merge, offset + 1)) < 0:
                return len(merges) - index
    return 0


def _train_sentencepiece(rows: list[str], vocabulary_size: int) -> bytes:
    model = io.BytesIO()
    SentencePieceTrainer.train(
        sentence_iterator=iter(rows),
        input_format="tsv",
        model_writer=model,
        model_type="bpe",
        vocab_size=vocabulary_size,
        hard_vocab_limit=False,
        character_coverage=1.0,
        byte_fallback=True,
        split_digits=True,
        normalization_rule_name="identity",
        user_defined_symbols=list(PLACEHOLDERS),
        pad_id=PAD,
        unk_id=UNK,
        bos_id=GO,
        eos_id=EOS,
        pad_piece=SPECIAL_TOKENS[PAD],
        unk_piece=SPECIAL_TOKENS[UNK],
        bos_piece=SPECIAL_TOKENS[GO],
        eos_piece=SPECIAL_TOKENS[EOS],
        num_threads=1,
        minloglevel=2,
    )
    return model.getvalue()


def _append_subwords(base: Tokenizer, new_model: bytes, config: TextConfig) -> bytes:
    """Return the model of `base` with pieces of `new_model` appended, up to the configured size."""
    base_pieces = set(base.tokens)
    pieces = [p for p in SubwordTokenizer(new_model, config).tokens if p not in base_pieces]
    pieces.sort(key=lambda piece: len(piece) > 1)  # A merge is unreachable without its characters.
    capacity = max(0, (config.vocabulary_size or 0) - base.size)
    return _append_pieces(base, pieces[:capacity], "NORMAL")


def _append_pieces(base: Tokenizer, pieces: list[str], piece_type: str) -> bytes:
    from sentencepiece import sentencepiece_model_pb2  # protobuf is slow to import.

    extension = sentencepiece_model_pb2.ModelProto()  # type: ignore[attr-defined]
    # A piece's score is about minus its ID, so new merges apply only after all the existing ones.
    for token_id, piece in enumerate(pieces, base.size):
        extension.pieces.add(piece=piece, score=-token_id, type=piece_type)
    # Concatenation merges protobuf messages. Reserializing `base` could change its checksum.
    return base.model + extension.SerializeToString()


def _learn_token_list(lines: Sequence[str], config: TextConfig, base: Tokenizer | None) -> bytes:
    """Return a JSON list: the tokens of `base`, then those of `lines` by descending frequency."""
    tokenizer_class = TOKENIZER_CLASSES[config.tokenizer]
    assert issubclass(tokenizer_class, TokenListTokenizer)
    size = config.vocabulary_size or MAX_LISTED_TOKENS
    _check_vocabulary_size(size, FIRST_ORDINARY + 1)
    counts = Counter(token for line in lines for token in tokenizer_class.split(line))
    base_tokens = base.tokens[FIRST_ORDINARY:] if base else []
    existing_tokens = {*base_tokens, *PLACEHOLDERS}
    new_tokens = [
        token
        for token, count in counts.most_common()
        if count >= config.min_count and token not in existing_tokens
    ]
    capacity = max(0, size - FIRST_ORDINARY - len(base_tokens))
    return msgspec.json.encode(base_tokens + new_tokens[:capacity])


def _check_vocabulary_size(size: int, min_size: int) -> None:
    if size < min_size:
        raise UserError(
            f"--vocabulary-size {size} is too small for the reserved tokens. "
            f"Give at least {min_size}."
        )
