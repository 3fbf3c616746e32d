"""SGD's hyperparameters, under scikit-learn's names, and their valid values."""

import math
from dataclasses import dataclass

from .._utils.arguments import check_choice, check_count, check_flag, check_number

# The kernels know these by position.
LOSSES = (
    "hinge",
    "perceptron",
    "squared_hinge",
    "log_loss",
    "modified_huber",
    "squared_error",
    "huber",
    "epsilon_insensitive",
    "squared_epsilon_insensitive",
)
SCHEDULES = ("optimal", "constant", "invscaling", "adaptive", "pa1", "pa2")


@dataclass(frozen=True)
class Settings:
    loss: str
    penalty: str | None
    alpha: float
    l1_ratio: float | None
    fit_intercept: bool
    max_iter: int
    tol: float | None
    shuffle: bool
    verbose: int
    epsilon: float
    learning_rate: str
    eta0: float
    power_t: float
    n_iter_no_change: int
    average: int

    def __post_init__(self) -> None:
        check_choice("loss", self.loss, LOSSES)
        check_choice("penalty", self.penalty, ("l2", "l1", "elasticnet", None))
        check_choice("learning_rate", self.learning_rate, SCHEDULES)
        check_flag("fit_intercept", self.fit_intercept)
        check_flag("shuffle", self.shuffle)
        check_count("max_iter", self.max_iter, 1)
        check_count("n_iter_no_change", self.n_iter_no_change, 1)
        check_number("verbose", self.verbose, 0)
        check_number("alpha", self.alpha, 0)
        check_number("epsilon", self.epsilon, 0)
        check_number("eta0", self.eta0, 0, strict=self.learning_rate != "optimal")
        check_number("power_t", self.power_t, -math.inf)
        if self.average not in (False, True):
            check_count("average", self.average, 1)
        if self.tol is not None:
            check_number("tol", self.tol, 0)
        if self.l1_ratio is not None:
            check_number("l1_ratio", self.l1_ratio, 0, 1)
        elif self.penalty == "elasticnet":
            raise ValueError("l1_ratio must be set when penalty is 'elasticnet'.")
        if self.learning_rate == "optimal" and self.alpha == 0:
            raise ValueError("alpha must be > 0, since the 'optimal' learning_rate divides by it.")
        if self.learning_rate in ("pa1", "pa2") and self.loss != "hinge":
            raise ValueError(f"learning_rate={self.learning_rate!r} needs loss='hinge'.")

    @property
    def l1_fraction(self) -> float:
        return float(self.l1_ratio or 0) if self.penalty == "elasticnet" else self.penalty == "l1"

    @property
    def l2_fraction(self) -> float:
        return 0.0 if self.penalty is None else 1.0 - self.l1_fraction
