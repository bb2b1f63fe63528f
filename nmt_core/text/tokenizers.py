"""Subword, word and character tokenizers."""

import codecs
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple, Self

import msgspec
from sentencepiece import SentencePieceProcessor

from nmt_core.config.options import TextConfig
from nmt_core.errors import UserError
from nmt_core.text.cleaning import clean_text, normalize_text
from nmt_core.text.tokens import (
    FIRST_ORDINARY,
    FIRST_PLACEHOLDER,
    PLACEHOLDERS,
    SPECIAL_TOKENS,
    TAG_PREFIX,
    UNK,
)

SPACE_MARK = "▁"
# Noncharacters, like the placeholders. SentencePiece would read a literal ▁ as a space.
ESCAPED_SPACE_MARK = "\ufdef"
JOINER = "\ufdee"

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")


@cache
def _compile_token_pattern() -> re.Pattern[str]:
    import regex  # Imported lazily: it is slow to load, and only WordTokenizer needs it.

    word_character = r"[\p{L}\p{M}\p{N}\u200c\u200d]|-(?=[\p{L}\p{N}])|(?<=\d)[.,](?=\d)"
    return regex.compile(rf"([\p{{L}}\p{{N}}](?:{word_character})*['’]?)|.", regex.DOTALL)


class TokenOffsets(NamedTuple):
    """A text, and the offset in it at which each token starts, including its leading space."""

    text: str
    offsets: list[int]

    @classmethod
    def from_surfaces(cls, surfaces: list[str]) -> Self:
        """Concatenate `surfaces`, the text of each token."""
        return cls("".join(surfaces), list(accumulate(map(len, surfaces), initial=0))[:-1])


class Tokenizer(ABC):
    """Converts between text and token IDs. `model` is the serialized vocabulary."""

    def __init__(self, model: bytes, config: TextConfig) -> None:
        self.model = model
        self.config = config

    @property
    @abstractmethod
    def tokens(self) -> list[str]:
        """The token of each ID."""

    @property
    def size(self) -> int:
        return len(self.tokens)

    @property
    def ordinary_tokens(self) -> list[str]:
        """The tokens learned from the corpus: no special token, placeholder, byte or tag."""
        tokens = self.tokens[FIRST_ORDINARY:]
        return [token for token in tokens if not token.startswith(("<0x", TAG_PREFIX))]

    @cached_property
    def tag_ids(self) -> dict[str, int]:
        """The ID of each tag. No text is encoded as a tag, and a tag is decoded as no text."""
        return {token: id_ for id_, token in enumerate(self.tokens) if token.startswith(TAG_PREFIX)}

    @cached_property
    def alphabet(self) -> frozenset[str]:
        return frozenset("".join(self.ordinary_tokens))

    @cached_property
    def banned_ids(self) -> list[int]:
        """The IDs that search must not emit: tags, line separators and other control characters."""
        control_ids = [id_ for id_, piece in enumerate(self._labels) if _CONTROL.search(piece)]
        return [*control_ids, *self.tag_ids.values()]

    def encode(self, lines: Sequence[str]) -> list[list[int]]:
        """Clean and encode each line. Neither <GO> nor <EOS> is added."""
        return self.encode_cleaned([clean_text(line, self.config) for line in lines])

    def encode_tagged(self, lines: Sequence[str], tag: str | None) -> list[list[int]]:
        """Like `encode`, but start each sequence with `tag`, unless it is None."""
        prefix = [self.tag_ids[tag]] if tag else []
        return [prefix + ids for ids in self.encode(lines)]

    @abstractmethod
    def encode_cleaned(self, lines: Sequence[str]) -> list[list[int]]:
        """Encode `lines` to which `clean_text` has been applied."""

    @abstractmethod
    def tokenize_with_offsets(self, line: str) -> TokenOffsets:
        """Return the cleaned `line`, and the offset of each token that `encode` returns for it."""

    def decode(self, ids: Iterable[int]) -> str:
        """Return `ids` as one line of normalized text, omitting <PAD>, <GO>, <EOS> and tags."""
        text_ids = [id_ for id_ in ids if id_ >= FIRST_PLACEHOLDER or id_ == UNK]
        return normalize_text(self._decode_text(text_ids))

    def decode_with_offsets(self, ids: list[int]) -> TokenOffsets:
        """Return the text of `ids` before normalization, and the offset of each token."""
        return TokenOffsets.from_surfaces(self._decode_surfaces(ids))

    def get_pieces(self, ids: Iterable[int]) -> list[str]:
        """Return a display label for each of `ids`."""
        return [self._labels[id_] for id_ in ids]

    @abstractmethod
    def _decode_surfaces(self, ids: list[int]) -> list[str]:
        """Return the text that each token contributes, including its leading space."""

    def _decode_text(self, ids: list[int]) -> str:
        return "".join(self._decode_surfaces(ids))

    @cached_property
    def _labels(self) -> list[str]:
        return [token.replace(JOINER, "").replace(" ", SPACE_MARK) for token in self.tokens]


class SubwordTokenizer(Tokenizer):
    """SentencePiece BPE. A character outside the vocabulary is encoded as byte tokens."""

    def __init__(self, model: bytes, config: TextConfig) -> None:
        super().__init__(model, config)
        self._processor = SentencePieceProcessor(model_proto=model)

    @cached_property
    def tokens(self) -> list[str]:
        return self._processor.id_to_piece(list(range(len(self._processor))))

    @cached_property
    def banned_ids(self) -> list[int]:
        # C0, C1 and F5 to FF never occur in UTF-8. Without a space byte, words start only at ▁.
        banned_bytes = {*range(0x21), 0x7F, 0xC0, 0xC1, *range(0xF5, 0x100)}
        byte_ids = [self._processor.piece_to_id(f"<0x{byte:02X}>") for byte in banned_bytes]
        return sorted([*super().banned_ids, *byte_ids])

    def encode_cleaned(self, lines: Sequence[str]) -> list[list[int]]:
        # One at a time: given a list, SentencePiece starts a thread, which costs more than a line.
        encode = self._processor.encode
        return [encode(line.replace(SPACE_MARK, ESCAPED_SPACE_MARK)) for line in lines]

    def tokenize_with_offsets(self, line: str) -> TokenOffsets:
        return self.decode_with_offsets(self.encode([line])[0])  # Byte fallback is lossless.

    def _decode_surfaces(self, ids: list[int]) -> list[str]:
        # A character of several byte tokens becomes the surface of the last one.
        decode = codecs.getincrementaldecoder("utf-8")(errors="ignore").decode
        return [
            decode(self._token_bytes[id_]).replace(ESCAPED_SPACE_MARK, SPACE_MARK) for id_ in ids
        ]

    def _decode_text(self, ids: list[int]) -> str:
        # Augmentation decodes much of each batch, and this is faster than joining the surfaces.
        text = b"".join(map(self._token_bytes.__getitem__, ids)).decode(errors="ignore")
        return text.replace(ESCAPED_SPACE_MARK, SPACE_MARK)

    @cached_property
    def _token_bytes(self) -> list[bytes]:
        token_bytes = [token.replace(SPACE_MARK, " ").encode() for token in self.tokens]
        first_byte = self._processor.piece_to_id("<0x00>")
        token_bytes[first_byte : first_byte + 256] = [bytes([byte]) for byte in range(256)]
        for tag_id in self.tag_ids.values():
            token_bytes[tag_id] = b""
        return token_bytes


class TokenListTokenizer(Tokenizer):
    """A fixed list of tokens. An out-of-vocabulary token is encoded as <unk>."""

    def __init__(self, model: bytes, config: TextConfig) -> None:
        super().__init__(model, config)
        self._tokens = [*SPECIAL_TOKENS, *PLACEHOLDERS, *msgspec.json.decode(model, type=list[str])]
        self._ids = {
            token: id_ for id_, token in enumerate(self._tokens) if id_ >= FIRST_PLACEHOLDER
        }

    @property
    def tokens(self) -> list[str]:
        return self._tokens

    @staticmethod
    @abstractmethod
    def split(line: str) -> list[str]:
        """Split a cleaned `line` into tokens."""

    @staticmethod
    @abstractmethod
    def _get_surfaces(tokens: list[str]) -> list[str]:
        """Return the text that each of `tokens` contributes, including its leading space."""

    def tokenize_with_offsets(self, line: str) -> TokenOffsets:
        tokens = self.split(clean_text(line, self.config))
        return TokenOffsets.from_surfaces(self._get_surfaces(tokens))

    def _decode_surfaces(self, ids: list[int]) -> list[str]:
        tokens = [self._tokens[id_] for id_ in ids]
        return self._get_surfaces(["" if token in self.tag_ids else token for token in tokens])

    def encode_cleaned(self, lines: Sequence[str]) -> list[list[int]]:
        return [[self._ids.get(token, UNK) for token in self.split(line)] for line in lines]


class CharacterTokenizer(TokenListTokenizer):
    @staticmethod
    def split(line: str) -> list[str]:
        return list(line)

    @staticmethod
    def _get_surfaces(tokens: list[str]) -> list[str]:
        return tokens


class WordTokenizer(TokenListTokenizer):
    """Words and punctuation. A token has a JOINER on each side that had no space in the text.

    So `chat` is the same token in `chat.` and in `chat .`, and decoding restores the spacing.
    """

    @staticmethod
    def split(line: str) -> list[str]:
        tokens = []
        for chunk in line.split(" "):
            if chunk.isalpha():
                tokens.append(chunk)
                continue
            for match in _compile_token_pattern().finditer(chunk):
                token, is_word, is_attached = match[0], match[1], match.start() > 0
                if is_attached and is_word:
                    tokens[-1] += JOINER
                tokens.append(JOINER + token if is_attached and not is_word else token)
        return tokens

    @staticmethod
    def _get_surfaces(tokens: list[str]) -> list[str]:
        return [
            " " * (not previous.endswith(JOINER) and not token.startswith(JOINER))
            + token.replace(JOINER, "")
            for previous, token in zip([JOINER, *tokens], tokens, strict=False)
        ]


TOKENIZER_CLASSES: dict[str, type[Tokenizer]] = {
    "subword": SubwordTokenizer,
    "word": WordTokenizer,
    "character": CharacterTokenizer,
}


class Tokenizers(NamedTuple):
    """The source and target tokenizers. With a joint vocabulary they are the same object."""

    source: Tokenizer
    target: Tokenizer
    config: TextConfig

    @classmethod
    def from_models(cls, models: Sequence[bytes], config: TextConfig) -> Self:
        """Deserialize `models`: one joint model, or the source model and the target model."""
        sides = [TOKENIZER_CLASSES[config.tokenizer](model, config) for model in models]
        return cls(sides[0], sides[-1], config)

    @property
    def models(self) -> list[bytes]:
        return [self.source.model, self.target.model][: len(_get_model_filenames(self.config))]

    def save(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        for name, model in zip(_get_model_filenames(self.config), self.models, strict=True):
            (directory / name).write_bytes(model)
        (directory / "text.json").write_bytes(msgspec.json.format(msgspec.json.encode(self.config)))

    @classmethod
    def load(cls, directory: Path) -> Self:
        try:
            config = msgspec.json.decode((directory / "text.json").read_bytes(), type=TextConfig)
            models = [(directory / name).read_bytes() for name in _get_model_filenames(config)]
            if not all(models):
                raise RuntimeError("a model file is empty")
            return cls.from_models(models, config)
        except (OSError, RuntimeError, msgspec.DecodeError) as error:
            raise UserError(
                f"The tokenizer files in {directory} are missing or damaged ({error}). "
                "Restore them from a backup."
            ) from None


def _get_model_filenames(config: TextConfig) -> list[str]:
    suffix = "model" if config.tokenizer == "subword" else "json"
    sides = ["joint"] if config.joint_vocabulary else ["source", "target"]
    return [f"{side}.{suffix}" for side in sides]
