"""Every option, declared once. Flags, help, file keys and validation derive from these structs.

Options have one flat namespace: `hidden_size` in Python or a config file is `--hidden-size`.
"""

import difflib
import os
from collections.abc import Collection, Iterable, Mapping
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import Meta

from nmt_core.errors import UserError, raise_user_error_if

Options = Mapping[str, Any]

AUTO = "auto"

Count = Annotated[int, Meta(ge=1)]
NonNegativeInt = Annotated[int, Meta(ge=0)]
Positive = Annotated[float, Meta(gt=0, le=1e38)]  # The bound excludes infinity.
NonNegative = Annotated[float, Meta(ge=0, le=1e38)]
Exponent = Annotated[float, Meta(ge=0, le=10)]  # A larger one could overflow.
Fraction = Annotated[float, Meta(ge=0, lt=1)]
DirectionCodes = Annotated[str, Meta(pattern=r"^[\w@-]+:[\w@-]+$")]


def describe_option(description: str, default: str | None = None) -> Meta:
    """Describe an option. `--help` shows `default`, if given, instead of the field's default."""
    return Meta(description=description, extra={"default": default} if default else None)


def describe_auto(description: str) -> Meta:
    """Describe an option whose default is derived from the corpus, the device or the model.

    Such an option also accepts the value `AUTO`. Its field always holds a concrete value: the
    field's default only serves a section that is constructed without resolving the option.
    """
    return describe_option(description, default=AUTO)


def format_flag(option: str) -> str:
    return "--" + option.replace("_", "-")


class Section(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A group of options."""

    def with_options(self, options: Options) -> Self:
        """Return a copy with the validated `options` of this section. Others are ignored."""
        return type(self)(**msgspec.structs.asdict(self) | self.validate_options(options))

    @classmethod
    def get_auto_options(cls) -> set[str]:
        """Return the names of the options that are declared with `describe_auto`."""
        return {
            field.name
            for field in msgspec.structs.fields(cls)
            if field.type.__metadata__[-1].extra == {"default": AUTO}
        }

    @classmethod
    def validate_options(cls, options: Options) -> dict[str, Any]:
        """Return this section's `options`, converted to their types, without the `AUTO` ones."""
        values = {}
        for field in msgspec.structs.fields(cls):
            if field.name in options:
                value = options[field.name]
                if value == AUTO and field.name in cls.get_auto_options():
                    continue
                value = os.fspath(value) if isinstance(value, os.PathLike) else value
                try:
                    values[field.name] = msgspec.convert(value, field.type, strict=False)
                except msgspec.ValidationError as error:
                    raise UserError(
                        f"{format_flag(field.name)} cannot be {value!r}. {error}."
                    ) from None
        return values


class ReadingConfig(Section, frozen=True):
    """Corpus input"""

    source_lang: Annotated[
        str | None, describe_option("language to translate from, such as en")
    ] = None
    target_lang: Annotated[
        str | None, describe_option("language to translate into, such as fr")
    ] = None
    swap: Annotated[bool, describe_option("swap source and target")] = False
    columns: Annotated[
        tuple[str, ...], describe_option("source and target column, by name or number")
    ] = ()
    encoding: Annotated[
        str | None, describe_option("input encoding; unset, as declared or else UTF-8")
    ] = None


class SelectionConfig(Section, frozen=True):
    """Pair selection"""

    weights: Annotated[
        tuple[Positive, ...], describe_option("passes per epoch over DATA and each --also")
    ] = ()
    both_directions: Annotated[
        bool, describe_option("also translate from the target language to the source language")
    ] = False
    multilingual: Annotated[
        bool, describe_option("DATA and each --also may have different languages")
    ] = False
    directions: Annotated[
        tuple[DirectionCodes, ...],
        describe_option("with --multilingual, the languages of DATA and each --also, as es:gn"),
    ] = ()
    direction_temperature: Annotated[
        float,
        Meta(ge=1, le=1e38),
        describe_option("1 samples directions in proportion to their size, higher more evenly"),
    ] = 2.0
    max_pairs: Annotated[
        Count | None, describe_option("use only the first pairs of each corpus")
    ] = None
    max_length: Annotated[Count, describe_option("drop pairs with more tokens on either side")] = (
        200
    )
    max_length_ratio: Annotated[
        Positive, describe_option("drop pairs with a larger length ratio")
    ] = 4.0
    keep_duplicates: Annotated[bool, describe_option("keep duplicate pairs")] = False
    accept_misaligned: Annotated[
        bool, describe_option("accept aligned files whose lengths suggest shifted lines")
    ] = False
    dev_size: Annotated[Count, describe_option("maximum sources held out without --dev")] = 1000
    test_size: Annotated[
        NonNegativeInt,
        describe_option(
            "maximum sources held out as a test set", default="1000 in prepare, 0 in train"
        ),
    ] = 0


class TextConfig(Section, frozen=True):
    """Normalization and tokenization"""

    tokenizer: Annotated[Literal["subword", "word", "character"], describe_option("token type")] = (
        "subword"
    )
    vocabulary_size: Annotated[
        Count | None, describe_option("maximum tokens; unset, depends on the corpus")
    ] = None
    joint_vocabulary: Annotated[bool, describe_option("one vocabulary for both languages")] = True
    min_count: Annotated[Count, describe_option("words seen less often become <unk>")] = 1
    lowercase: Annotated[bool, describe_option("lowercase all text")] = False
    strip_punctuation: Annotated[bool, describe_option("remove punctuation")] = False
    printable_only: Annotated[bool, describe_option("remove non-printable characters")] = False
    fold_accents: Annotated[bool, describe_option("remove accents from letters")] = False
    alphabetic_only: Annotated[bool, describe_option("remove words that are not alphabetic")] = (
        False
    )


class ModelConfig(Section, frozen=True):
    """Model architecture"""

    hidden_size: Annotated[Count, describe_auto("width of each layer")] = 256
    embedding_size: Annotated[
        NonNegativeInt, describe_auto("width of the embeddings; 0 is one-hot input")
    ] = 256
    encoder_layers: Annotated[Count, describe_auto("depth of the encoder")] = 2
    decoder_layers: Annotated[Count, describe_auto("depth of the decoder")] = 2
    cell: Annotated[Literal["lstm", "gru"], describe_option("recurrent cell type")] = "lstm"
    bidirectional: Annotated[
        bool, describe_option("encode in both directions, each at half the width")
    ] = True
    attention: Annotated[
        Literal["none", "dot", "general", "additive", "multi-head"],
        describe_option("attention type"),
    ] = "multi-head"
    heads: Annotated[Count, describe_option("heads of multi-head attention")] = 4
    residual: Annotated[bool, describe_option("residual connections and layer normalization")] = (
        True
    )
    tie_embeddings: Annotated[bool, describe_option("share the embedding and output matrices")] = (
        True
    )
    bridge: Annotated[
        bool, describe_option("initialize the decoder from the encoder's final state")
    ] = False
    input_feeding: Annotated[
        bool, describe_option("feed the attention's output to the next step")
    ] = False
    repeat_vector: Annotated[
        bool, describe_option("feed the encoder's last output to each step")
    ] = False
    reverse_source: Annotated[bool, describe_option("reverse the source tokens")] = False

    @property
    def attention_layer_index(self) -> int:
        """The index of the layer before attention: the last, or second last with `residual`."""
        return max(self.decoder_layers - 1 - self.residual, 0)

    def __post_init__(self) -> None:
        widths = f"--embedding-size is {self.embedding_size}, --hidden-size {self.hidden_size}"
        for option in "residual", "tie_embeddings":
            raise_user_error_if(
                getattr(self, option) and self.embedding_size != self.hidden_size,
                f"{format_flag(option)} requires equal widths, but {widths}. "
                f"Make them equal, or add {format_flag('no_' + option)}.",
            )
        raise_user_error_if(
            self.bidirectional and self.hidden_size % 2,
            f"--bidirectional splits --hidden-size {self.hidden_size} between two directions. "
            "Give an even size, or add --no-bidirectional.",
        )
        raise_user_error_if(
            self.attention == "multi-head" and self.hidden_size % self.heads,
            f"--hidden-size {self.hidden_size} is not divisible by --heads {self.heads}. "
            "Change one of them.",
        )
        raise_user_error_if(
            self.attention == "none" and not (self.bridge or self.repeat_vector),
            "With --attention none the decoder has no input from the encoder. "
            "Add --bridge or --repeat-vector.",
        )
        raise_user_error_if(
            self.bridge and self.decoder_layers > self.encoder_layers,
            "--bridge initializes each decoder layer from an encoder layer, so --decoder-layers "
            f"{self.decoder_layers} cannot exceed --encoder-layers {self.encoder_layers}.",
        )
        raise_user_error_if(
            self.input_feeding and self.attention == "none",
            "--input-feeding feeds back the attention's output, but --attention is none.",
        )
        raise_user_error_if(
            self.input_feeding and (self.residual or self.repeat_vector),
            "--input-feeding concatenates the attention output to the token embedding, so it is "
            "incompatible with --residual and --repeat-vector. Disable one of them.",
        )


class TrainingConfig(Section, frozen=True):
    """Optimization"""

    seed: Annotated[
        NonNegativeInt,
        Meta(lt=2**31),
        describe_option("seed of weights, batch order, dropout and augmentation"),
    ] = 1
    batch_tokens: Annotated[Count, describe_auto("approximate tokens per side in a batch")] = 2048
    batch_sentences: Annotated[
        Count | None, describe_option("batch size in pairs instead of tokens")
    ] = None
    optimizer: Annotated[
        Literal["muon", "adam"], describe_option("muon uses Adam for embeddings")
    ] = "muon"
    learning_rate: Annotated[Positive, describe_option("peak learning rate")] = 0.004
    weight_decay: Annotated[NonNegative, describe_auto("decoupled decay of the matrices")] = 0.1
    warmup_steps: Annotated[NonNegativeInt, describe_option("steps of learning rate warmup")] = 100
    cooldown: Annotated[
        Fraction, describe_option("final fraction of the run with learning rate decay")
    ] = 0.6
    dropout: Annotated[Fraction, describe_auto("dropout rate")] = 0.3
    dropout_epochs: Annotated[
        NonNegative, describe_option("epochs over which dropout rises from 0")
    ] = 10.0
    consistency: Annotated[
        NonNegative, describe_option("weight of the R-Drop consistency loss")
    ] = 2.0
    consistency_after: Annotated[
        NonNegative, describe_option("epochs before --consistency applies")
    ] = 12.0
    polish: Annotated[
        Fraction, describe_option("final fraction of the run without dropout; at most an epoch")
    ] = 0.06
    label_smoothing: Annotated[
        Fraction, describe_option("probability mass spread over all tokens")
    ] = 0.1
    augmentation: Annotated[
        NonNegative,
        describe_option("rate of case, punctuation and name variation (subwords); 0 disables it"),
    ] = 1.0
    reverse_epochs: Annotated[
        NonNegative, describe_option("initial epochs in which half of the pairs are reversed")
    ] = 0.0
    full_softmax: Annotated[bool, describe_option("include tokens that occur in no target")] = False
    softmax_samples: Annotated[
        NonNegativeInt, describe_option("tokens sampled for each batch's softmax; 0 uses all")
    ] = 0
    clip_value: Annotated[
        NonNegative, describe_option("bound on each gradient element; 0 disables it")
    ] = 1.0
    clip_norm: Annotated[
        NonNegative, describe_option("bound on the gradient's norm; 0 disables it")
    ] = 0.0
    average_steps: Annotated[
        Count, describe_option("maximum window of the weights' moving average")
    ] = 500
    default_beam: Annotated[Count, describe_option("default --beam of this model")] = 5


class LimitsConfig(Section, frozen=True):
    """Limits (over the whole run; may change on resume)"""

    max_minutes: Annotated[
        Positive | None, describe_option("finish within this wall-clock time")
    ] = None
    max_epochs: Annotated[Count | None, describe_option("finish after this many epochs")] = None
    max_steps: Annotated[Count | None, describe_option("finish after this many updates")] = None
    patience: Annotated[
        NonNegativeInt,
        describe_option("validations without improvement before early stopping; 0 disables it"),
    ] = 5


class RoutineConfig(Section, frozen=True):
    """Devices, checkpoints and logging (may change on resume)"""

    device: Annotated[
        Literal["auto", "cpu", "gpu"], describe_option("gpu fails if there is none")
    ] = "auto"
    precision: Annotated[
        Literal["auto", "fp32", "bf16", "fp16"],
        describe_option("compute precision; weights stay fp32"),
    ] = "auto"
    xla: Annotated[bool, describe_option("compile the step with XLA on a CPU too")] = False
    accumulate: Annotated[Count, describe_option("micro-batches per batch, to use less memory")] = 1
    mirror: Annotated[
        str | None, describe_option("directory or bucket URL to copy each checkpoint to")
    ] = None
    save_every: Annotated[Count | None, describe_option("also save every this many steps")] = None
    save_minutes: Annotated[Positive, describe_option("maximum time between checkpoints")] = 5.0
    validate_every: Annotated[
        NonNegativeInt, describe_auto("steps between validations; 0 is each epoch")
    ] = 500
    log_every: Annotated[Count, describe_option("steps between rows of metrics.jsonl")] = 50


class Config(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The complete configuration of a training run."""

    limits: LimitsConfig = LimitsConfig()
    reading: ReadingConfig = ReadingConfig()
    routine: RoutineConfig = RoutineConfig()
    selection: SelectionConfig = SelectionConfig()
    text: TextConfig = TextConfig()
    model: ModelConfig = ModelConfig()
    training: TrainingConfig = TrainingConfig()

    def get_options(self) -> dict[str, Any]:
        sections = msgspec.structs.astuple(self)
        return {k: v for section in sections for k, v in msgspec.structs.asdict(section).items()}

    def with_options(self, options: Options) -> Config:
        options, sections = self.validate_options(options), msgspec.structs.asdict(self)
        return Config(**{name: section.with_options(options) for name, section in sections.items()})

    @classmethod
    def validate_options(cls, options: Options) -> dict[str, Any]:
        check_option_names(options, cls().get_options())
        sections = msgspec.structs.astuple(cls())
        return {k: v for section in sections for k, v in section.validate_options(options).items()}


def check_option_names(options: Iterable[str], known_names: Collection[str]) -> None:
    for option in options:
        if option not in known_names:
            close_matches = difflib.get_close_matches(str(option), known_names, n=1)
            hint = (
                f"Did you mean {close_matches[0]!r}?"
                if close_matches
                else "See `nmt train --help`."
            )
            raise UserError(f"There is no option {option!r}. {hint}")


class SearchConfig(Section, frozen=True):
    """Search"""

    beam: Annotated[
        int,
        Meta(ge=1, le=100),
        describe_auto("hypotheses kept at each step; 1 is greedy, auto is the model's own"),
    ] = 5
    n_best: Annotated[Count, describe_option("translations to output per line")] = 1
    batch_size: Annotated[Count, describe_option("maximum sentences per batch")] = 64
    length_penalty: Annotated[
        Exponent, describe_option("scores are divided by length to this power")
    ] = 1.2
    temperature: Annotated[NonNegative, describe_option("above 0, sample at this temperature")] = (
        0.0
    )
    top_k: Annotated[NonNegativeInt, describe_option("sample among this many tokens; 0 is all")] = 0
    seed: Annotated[NonNegativeInt, describe_option("seed for sampling")] = 1
