"""A run's settings: their defaults, the presets and the config file."""

from __future__ import annotations

import dataclasses
import difflib
import math
from pathlib import Path
from typing import Any, Callable, Mapping, NamedTuple

import yaml

from .corpus import Column, Text
from .errors import UsageError

TOY_DATA = Path(__file__).resolve().parent / "toy"


class Kind(NamedTuple):
    """The values that a setting takes."""

    wanted: str
    convert: Callable[[str], Any]
    accepts: Callable[[Any], bool]


_TEXT = Kind("some text", str, bool)
_TOKENS = Kind("words or pieces", str.lower, lambda kind: kind in ("words", "pieces"))
_CELL = Kind("gru or lstm", str.lower, lambda kind: kind in ("gru", "lstm"))
_PRECISIONS = ("auto", "float32", "bfloat16")
_PRECISION = Kind(f"one of {', '.join(_PRECISIONS)}", str.lower, _PRECISIONS.__contains__)
_TOKENIZERS = ("auto", "none", "13a", "intl", "char", "zh")
_TOKENIZER = Kind(f"one of {', '.join(_TOKENIZERS)}", str.lower, _TOKENIZERS.__contains__)
_COUNT = Kind("a whole number from 0", int, lambda n: 0 <= n < 2**31)
_SIZE = Kind("a whole number from 1", int, lambda n: 1 <= n < 2**31)
_MINUTES = Kind("a number from 0", float, lambda x: 0 <= x < math.inf)
_SHARE = Kind("a number from 0 to below 1", float, lambda x: 0 <= x < 1)
_FACTOR = Kind("a number above 0, up to 1", float, lambda x: 0 < x <= 1)
_POSITIVE = Kind("a number above 0", float, lambda x: 0 < x < math.inf)
_EXPONENT = Kind("a number from 0 to 5", float, lambda x: 0 <= x <= 5)


def _setting(default: Any, kind: Kind, meaning: str, may_change: bool = False) -> Any:
    metadata = {"kind": kind, "meaning": meaning, "may_change": may_change}
    return dataclasses.field(default=default, metadata=metadata)


@dataclasses.dataclass(frozen=True)
class Config:
    """Each field is a key of the config file and a flag. `may_change` is for resumed runs."""

    # Files may move, because a run knows its corpus by the contents.
    data: str = _setting("", _TEXT, "the corpus folder (default: the toy task)", may_change=True)
    train_prefix: str = _setting("train", _TEXT, "the training files' stem", may_change=True)
    dev_prefix: str = _setting("dev", _TEXT, "the dev files' stem", may_change=True)
    src: str = _setting("", _TEXT, "the source files' suffix, such as ja")
    tgt: str = _setting("", _TEXT, "the target files' suffix, such as en")
    source_column: int = _setting(1, _SIZE, "in a .tsv file", may_change=True)
    target_column: int = _setting(2, _SIZE, "in a .tsv file", may_change=True)
    held_out: int = _setting(0, _COUNT, "leading training pairs to keep for one final score")

    tokens: str = _setting("words", _TOKENS, "words, or SentencePiece pieces")
    vocabulary_size: int = _setting(16000, _SIZE, "most tokens on each side")
    min_count: int = _setting(2, _SIZE, "rarer words become <unk>")
    # The run keeps a copy of each.
    source_vocabulary: str = _setting("", _TEXT, "your own word list or .model", may_change=True)
    target_vocabulary: str = _setting("", _TEXT, "your own word list or .model", may_change=True)
    max_length: int = _setting(50, _SIZE, "pairs with a longer side are skipped")

    cell: str = _setting("gru", _CELL, "gru or lstm")
    num_units: int = _setting(256, _SIZE, "the width of the embeddings and of each layer")
    num_layers: int = _setting(
        1, _SIZE, "layers in the encoder, and in the decoder below attention"
    )
    feeding_layers: int = _setting(0, _COUNT, "decoder layers that read attention and attend again")
    ensemble: int = _setting(1, _SIZE, "models that learn side by side and translate together")
    dropout: float = _setting(0.3, _SHARE, "the share of values to drop between layers")
    word_dropout: float = _setting(0.0, _SHARE, "the share of input tokens to hide")
    label_smoothing: float = _setting(0.1, _SHARE, "probability spread over all tokens")

    batch_size: int = _setting(64, _SIZE, "pairs in a step, over all devices")
    epochs: int = _setting(12, _SIZE, "passes over the corpus", may_change=True)
    learning_rate: float = _setting(0.001, _POSITIVE, "Adam's, at first", may_change=True)
    warmup_steps: int = _setting(0, _COUNT, "steps in which the rate rises", may_change=True)
    steady_epochs: int = _setting(7, _COUNT, "epochs before the rate decays", may_change=True)
    decay: float = _setting(
        0.55, _FACTOR, "the rate's factor for each later epoch", may_change=True
    )
    weight_decay: float = _setting(0.0, _SHARE, "shrinks the kernels, as in AdamW", may_change=True)
    clip_norm: float = _setting(5.0, _POSITIVE, "the largest gradient norm")
    precision: str = _setting(
        "auto", _PRECISION, "of the dense products in training", may_change=True
    )
    seed: int = _setting(1, _COUNT, "for the weights, the order of the data and dropout")
    save_every: int = _setting(500, _SIZE, "steps between checkpoints", may_change=True)

    validate_every: int = _setting(0, _COUNT, "steps; 0 is after each epoch", may_change=True)
    patience: int = _setting(
        0, _COUNT, "stop after so many validations with no gain", may_change=True
    )
    max_steps: int = _setting(0, _COUNT, "stop there; 0 is no limit", may_change=True)
    max_minutes: float = _setting(0.0, _MINUTES, "stop then; 0 is no limit", may_change=True)
    average: int = _setting(1, _SIZE, "last validated checkpoints to average", may_change=True)

    beam_width: int = _setting(5, _SIZE, "hypotheses to keep; 1 is greedy", may_change=True)
    length_penalty: float = _setting(1.0, _EXPONENT, "higher favours longer", may_change=True)
    token_reward: float = _setting(
        0.0, _EXPONENT, "added to a score for each token", may_change=True
    )
    bleu_tokenizer: str = _setting("auto", _TOKENIZER, "sacreBLEU's; auto looks at the dev set")

    def training_files(self) -> tuple[Text, Text]:
        return self._files(self.train_prefix)

    def dev_files(self) -> tuple[Text, Text]:
        return self._files(self.dev_prefix)

    def columns_of(self, table: Path) -> tuple[Column, Column]:
        if self.source_column == self.target_column:
            raise UsageError(
                f"Column {self.source_column} of {table} is both the source and the target. "
                "Give --source-column and --target-column."
            )
        return Column(table, self.source_column), Column(table, self.target_column)

    def rate_at(self, epoch: int, step: int) -> float:
        """The learning rate, with epochs and steps counted from 1."""
        warm = min(1.0, step / (self.warmup_steps or 1))
        return warm * self.learning_rate * self.decay ** max(0, epoch - self.steady_epochs)

    def _files(self, prefix: str) -> tuple[Text, Text]:
        def find(suffix: str) -> Path:
            plain = Path(self.data or TOY_DATA) / f"{prefix}.{suffix}"
            zipped = plain.with_name(f"{plain.name}.gz")
            return zipped if zipped.exists() and not plain.exists() else plain

        source, target, table = map(find, (self.src, self.tgt, "tsv"))
        return (
            self.columns_of(table) if table.exists() and not source.exists() else (source, target)
        )


SETTINGS = {field.name: field.metadata for field in dataclasses.fields(Config)}
PATHS = ("data", "source_vocabulary", "target_vocabulary")
SEARCH_SETTINGS = ("beam_width", "length_penalty", "token_reward")
# These decide which weights a model has, and what they mean.
MODEL_SETTINGS = ("tokens", "cell", "num_units", "num_layers", "feeding_layers", "ensemble")
# These say which pairs a run learns from, and how it is scored.
_CORPUS_SETTINGS = [
    *("data", "train_prefix", "dev_prefix", "source_column", "target_column"),
    *("held_out", "bleu_tokenizer"),
]

_ENJA = Config(src="ja", tgt="en", max_length=16, held_out=1000, epochs=18, steady_epochs=13)
PRESETS = {
    "toy": Config(
        src="ja",
        tgt="en",
        min_count=1,
        max_length=12,
        num_units=48,
        dropout=0.1,
        batch_size=32,
        epochs=10,
        learning_rate=0.01,
    ),
    "small": Config(),
    "enja": _ENJA,
    "enja-hour": dataclasses.replace(
        _ENJA,
        feeding_layers=1,
        ensemble=3,
        dropout=0.2,
        word_dropout=0.1,
        batch_size=128,
        epochs=11,
        learning_rate=0.002,
        weight_decay=0.15,
        warmup_steps=300,
        steady_epochs=6,
        decay=0.6,
        average=3,
        beam_width=10,
        length_penalty=0.0,
        token_reward=0.7,
    ),
    "large": Config(
        tokens="pieces",
        max_length=100,
        num_units=512,
        num_layers=2,
        dropout=0.2,
        batch_size=128,
        learning_rate=0.0007,
        save_every=2000,
    ),
}


def parse(name: str, text: str) -> Any:
    """A setting's value, from its text in a flag or a file."""
    kind = SETTINGS[name]["kind"]
    try:
        value = kind.convert(text)
        if kind.accepts(value):
            return value
    except ValueError:
        pass
    raise UsageError(f"{name} must be {kind.wanted}, but is {text!r}.")


def read_settings(path: Path) -> dict[str, Any]:
    """The settings in a YAML file. A relative path starts at the file's folder."""
    try:
        # Text only, since YAML's own types read `no` (Norwegian) as false and 1e-3 as a string.
        tree = yaml.compose(path.read_text(encoding="utf-8-sig"), yaml.BaseLoader)
    except (OSError, UnicodeError, yaml.YAMLError) as error:
        raise UsageError(f"Cannot read {path} as a YAML file in UTF-8: {error}") from error
    if tree is not None and not isinstance(tree, yaml.MappingNode):
        raise UsageError(f"{path} must hold one `name: value` a line, such as `epochs: 10`.")
    settings: dict[str, Any] = {}
    for key, value in [] if tree is None else tree.value:
        try:
            name = _setting_named(str(key.value))
            if name in settings:
                raise UsageError(f"{name} is set twice. Remove one.")
            if not isinstance(value, yaml.ScalarNode):
                raise UsageError(f"{name} takes one value.")
            settings[name] = parse(name, value.value)
        except UsageError as error:
            raise UsageError(f"{path}, line {key.start_mark.line + 1}: {error}") from error
    for name in set(PATHS) & set(settings):
        settings[name] = str((path.parent / Path(settings[name]).expanduser()).absolute())
    return settings


def to_yaml(config: Config) -> str:
    settings = {name: value for name, value in dataclasses.asdict(config).items() if value != ""}
    return yaml.safe_dump(settings, sort_keys=False, allow_unicode=True)


def combine(stored: Config | None, preset: str | None, settings: Mapping[str, Any]) -> Config:
    """`settings` on top of the preset, or else of the run's stored config, or else of a default."""
    default = stored or PRESETS["small" if "data" in settings else "toy"]
    base = dataclasses.replace(PRESETS[preset], data=default.data) if preset else default
    config = dataclasses.replace(base, **settings)
    own_models = (settings.get(name, "").lower().endswith(".model") for name in PATHS[1:])
    if any(own_models) and "tokens" not in settings:
        config = dataclasses.replace(config, tokens="pieces")
    if preset not in (None, "toy") and not config.data:
        raise UsageError(f"The preset {preset} needs a corpus. Pass its folder with --data.")
    if not ((config.src and config.tgt) or isinstance(config.training_files()[0], Column)):
        raise UsageError("Name the languages by their files' suffixes, as in --src ja --tgt en.")
    return config


def on_top_of(parent: Config, settings: Mapping[str, Any]) -> dict[str, Any]:
    """`settings`, and those of a fine-tuned run that no preset may change."""
    names = [*MODEL_SETTINGS, "src", "tgt", *([] if "data" in settings else _CORPUS_SETTINGS)]
    return {**{name: getattr(parent, name) for name in names}, **settings}


def for_fine_tuning(parent: Config, preset: str | None, settings: Mapping[str, Any]) -> Config:
    """`settings` on top of a short and gentle training of the model in `parent`."""
    regularisation = ["dropout", "word_dropout", "label_smoothing", "weight_decay"]
    kept = ["max_length", "batch_size", *regularisation, *SEARCH_SETTINGS]
    inherited = {name: getattr(parent, name) for name in kept}
    base = Config(**inherited, learning_rate=parent.learning_rate / 4, epochs=5, steady_epochs=2)
    model = {name: getattr(parent, name) for name in MODEL_SETTINGS}
    config = combine(base, preset, on_top_of(parent, settings))
    for name in (*MODEL_SETTINGS, *PATHS[1:]):
        if getattr(config, name) != model.get(name, ""):
            raise UsageError(
                f"--init-from keeps that run's model and vocabularies. Leave {name} out."
            )
    return config


def _setting_named(key: str) -> str:
    name = key.lower().replace("-", "_")
    if name not in SETTINGS:
        nearest = difflib.get_close_matches(name, SETTINGS, n=1, cutoff=0)[0]
        raise UsageError(f"{key!r} is no setting. The nearest is {nearest}; --help lists all.")
    return name
