"""What an audit found, as plain data."""

from dataclasses import dataclass
from typing import Any

from .linear import Feature
from .remedy import Remedy


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Figures:
    """The attributes of a `Report`, which documents them."""

    model: str
    pos_label: Any
    n_rows: int
    prior: float
    bias: float
    interval: tuple[float, float]
    accuracy: float
    distance: float
    bayes_bias: float
    unavoidable: float
    excess: float
    systematic_bias: float | None = None
    systematic_interval: tuple[float, float] | None = None
    refit_biases: tuple[float, ...] = ()
    weight_asymmetry: float | None = None
    mean_asymmetry: float | None = None
    features: tuple[Feature, ...] = ()
    group_report: Any = None
    verdict: str
    finding: str
    remedy: Remedy
    advice: str
