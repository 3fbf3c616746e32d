"""What an audit found, as plain data. Pickled reports name this module, so it keeps its path."""

from dataclasses import dataclass
from typing import Any

from .remedy import Remedy

_LONGEST_QUOTE = 40


@dataclass(frozen=True)
class ClassFigures:
    """One class's shares. `interval` is that of `bias`, and an undefined rate is None."""

    label: Any
    true_share: float
    predicted_share: float
    bias: float
    interval: tuple[float, float]
    ratio: float | None
    recall: float | None
    precision: float | None


@dataclass(frozen=True)
class GroupFigures:
    """One sensitive group's figures, which mean what the whole report's do."""

    group: Any
    n_rows: int
    bias: float
    interval: tuple[float, float]
    accuracy: float


@dataclass(frozen=True)
class Feature:
    """A feature, its weight toward the positive class, and its push on the scores.

    The push is the weight times the feature's value midway between the class means, in standard
    deviations of the score. Zeroing the weight takes that push away.
    """

    name: str
    weight: float
    push: float


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Figures:
    """The attributes of a `Report`, which documents them."""

    model: str
    n_rows: int
    bias: float
    interval: tuple[float, float]
    accuracy: float
    by_class: tuple[ClassFigures, ...]
    verdict: str
    finding: str
    remedy: Remedy
    by_group: tuple[GroupFigures, ...] = ()
    refit_biases: tuple[float, ...] = ()
    # The rest are for two classes.
    pos_label: Any = None
    prior: float | None = None
    distance: float | None = None
    bayes_bias: float | None = None
    unavoidable: float | None = None
    excess: float | None = None
    systematic_bias: float | None = None
    systematic_interval: tuple[float, float] | None = None
    weight_asymmetry: float | None = None
    mean_asymmetry: float | None = None
    features: tuple[Feature, ...] = ()
    group_report: Any = None

    @property
    def advice(self) -> str:
        """The finding, then the remedy and its price."""
        return f"{self.finding} {remedy_sentence(self)}"


def bias_sign(figures: Figures) -> str:
    """Return the format flag of the bias, which has a sign only with two classes."""
    return "+" if len(figures.by_class) == 2 else ""


def remedy_sentence(figures: Figures) -> str:
    return figures.remedy.sentence(figures.bias, figures.accuracy, bias_sign(figures))


def quoted(name: Any) -> str:
    """Return a class's or group's name, as short as a sentence needs it."""
    return shortened(repr(name), _LONGEST_QUOTE)


def printable(name: Any) -> str:
    """Show a name's line breaks, and the codes that a terminal or browser would obey, as text."""
    text = ", ".join(map(str, name)) if isinstance(name, tuple) else str(name)
    return text if text.isprintable() and text.strip() else repr(text)


def shortened(text: str, width: int) -> str:
    """Cut the middle out of a long name, since names often differ only at one end."""
    tail = width // 3
    return text if len(text) <= width else f"{text[: width - tail - 3]}...{text[-tail:]}"
