"""A run's settings: their defaults, the presets and the config file."""

from __future__ import annotations

import dataclasses
import difflib
import math
from pathlib import Path
from typing import Any, Callable, Mapping, NamedTuple

import yaml

from .errors import UsageError

TOY_DATA = Path(__file__).resolve().parent / "toy"


class Kind(NamedTuple):
    """The values that a setting takes."""

    wanted: str
    convert: Callable[[str], Any]
    accepts: Callable[[Any], bool]


_TEXT = Kind("some text", str, bool)
_TOKENS = Kind("words or pieces", str.lower, lambda kind: kind in ("words", "pieces"))
_TOKENIZERS = ("none", "13a", "intl", "char", "zh")
_TOKENIZER = Kind(f"one of {', '.join(_TOKENIZERS)}", str.lower, _TOKENIZERS.__contains__)
_COUNT = Kind("a whole number from 0", int, lambda n: 0 <= n < 2**31)
_SIZE = Kind("a whole number from 1", int, lambda n: 1 <= n < 2**31)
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
    held_out: int = _setting(0, _COUNT, "leading training pairs to keep for one final score")

    tokens: str = _setting("words", _TOKENS, "words, or SentencePiece pieces")
    vocabulary_size: int = _setting(16000, _SIZE, "most tokens on each side")
    min_count: int = _setting(2, _SIZE, "rarer words become <unk>")
    max_length: int = _setting(50, _SIZE, "pairs with a longer side are skipped")

    num_units: int = _setting(256, _SIZE, "the width of the embeddings and of each GRU")
    num_layers: int = _setting(1, _SIZE, "GRU layers in the encoder and in the decoder")
    dropout: float = _setting(0.3, _SHARE, "the share of values to drop between layers")
    label_smoothing: float = _setting(0.1, _SHARE, "probability spread over all tokens")

    batch_size: int = _setting(64, _SIZE, "pairs in a step, over all devices")
    epochs: int = _setting(12, _SIZE, "passes over the corpus", may_change=True)
    learning_rate: float = _setting(0.001, _POSITIVE, "Adam's, at first", may_change=True)
    steady_epochs: int = _setting(7, _COUNT, "epochs before the rate decays", may_change=True)
    decay: float = _setting(
        0.55, _FACTOR, "the rate's factor for each later epoch", may_change=True
    )
    clip_norm: float = _setting(5.0, _POSITIVE, "the largest gradient norm")
    seed: int = _setting(1, _COUNT, "for the weights, the order of the data and dropout")
    save_every: int = _setting(500, _SIZE, "steps between checkpoints", may_change=True)

    beam_width: int = _setting(5, _SIZE, "hypotheses to keep; 1 is greedy", may_change=True)
    length_penalty: float = _setting(1.0, _EXPONENT, "higher favours longer", may_change=True)
    bleu_tokenizer: str = _setting("none", _TOKENIZER, "sacreBLEU's; none is for tokenised text")

    def training_files(self) -> tuple[Path, Path]:
        return self._files(self.train_prefix)

    def dev_files(self) -> tuple[Path, Path]:
        return self._files(self.dev_prefix)

    def _files(self, prefix: str) -> tuple[Path, Path]:
        folder = Path(self.data or TOY_DATA)
        return folder / f"{prefix}.{self.src}", folder / f"{prefix}.{self.tgt}"

    def rate_in(self, epoch: int) -> float:
        """The learning rate, with epochs counted from 1."""
        return self.learning_rate * self.decay ** max(0, epoch - self.steady_epochs)


SETTINGS = {field.name: field.metadata for field in dataclasses.fields(Config)}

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
    "enja": Config(src="ja", tgt="en", max_length=16, held_out=1000, epochs=18, steady_epochs=13),
    "large": Config(
        tokens="pieces",
        max_length=100,
        num_units=512,
        num_layers=2,
        dropout=0.2,
        batch_size=128,
        learning_rate=0.0007,
        save_every=2000,
        bleu_tokenizer="13a",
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
    """The settings in a YAML file. A relative `data` starts at the file's folder."""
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
    if "data" in settings:
        settings["data"] = str((path.parent / Path(settings["data"]).expanduser()).absolute())
    return settings


def to_yaml(config: Config) -> str:
    settings = {name: value for name, value in dataclasses.asdict(config).items() if value != ""}
    return yaml.safe_dump(settings, sort_keys=False, allow_unicode=True)


def combine(stored: Config | None, preset: str | None, settings: Mapping[str, Any]) -> Config:
    """`settings` on top of the preset, or else of the run's stored config, or else of a default."""
    default = stored or PRESETS["small" if "data" in settings else "toy"]
    base = dataclasses.replace(PRESETS[preset], data=default.data) if preset else default
    config = dataclasses.replace(base, **settings)
    if preset not in (None, "toy") and not config.data:
        raise UsageError(f"The preset {preset} needs a corpus. Pass its folder with --data.")
    if not (config.src and config.tgt):
        raise UsageError("Name the languages by their files' suffixes, as in --src ja --tgt en.")
    return config


def _setting_named(key: str) -> str:
    name = key.lower().replace("-", "_")
    if name not in SETTINGS:
        nearest = difflib.get_close_matches(name, SETTINGS, n=1, cutoff=0)[0]
        raise UsageError(f"{key!r} is no setting. The nearest is {nearest}; --help lists all.")
    return name
