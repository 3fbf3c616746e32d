"""What the estimators that keep held-out scores can do with them."""

import copy
import warnings
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from .._utils.aliases import Floats, Integers
from .calibration import Calibration
from .estimation import ShareEstimate, estimate_from_logits
from .offsets import Aim, aim, check_shares
from .softmax import Scores, as_columns, class_count

_KEPT_ROWS = 20_000  # shared evenly among the classes; more would only make a model large
_KEPT_PER_CLASS = 20


class HeldOut(NamedTuple):
    """Labelled scores that the model was not trained on: logits, unless there is a calibration."""

    scores: Scores
    codes: Integers
    weights: Floats | None
    calibration: Calibration | None

    def thinned(self) -> "HeldOut":
        """Return evenly spaced rows of each large class, weighted to keep the class's total."""
        k = class_count(self.scores)
        most = max(_KEPT_ROWS // k, _KEPT_PER_CLASS)
        rows = np.arange(len(self.codes)) if self.weights is None else np.flatnonzero(self.weights)
        sizes = np.bincount(self.codes[rows], minlength=k)
        if sizes.max() <= most:
            weights = None if self.weights is None else self.weights[rows]
            return HeldOut(self.scores[rows], self.codes[rows], weights, self.calibration)
        rows = rows[np.argsort(self.codes[rows].astype(np.min_scalar_type(k)), kind="stable")]
        rows = np.concatenate(
            [
                own[np.linspace(0, len(own) - 1, min(len(own), most), dtype=np.intp)]
                for own in np.split(rows, sizes.cumsum()[:-1])
            ]
        )
        codes = self.codes[rows]
        weights = np.ones(len(rows)) if self.weights is None else self.weights[rows]
        totals = np.bincount(self.codes, self.weights, k)
        weights *= totals[codes] / np.bincount(codes, weights, k)[codes]
        return HeldOut(self.scores[rows], codes, weights, self.calibration)


class SharesMixin:
    """For a classifier whose `fit` ends by calling `_fit_shares`."""

    classes_: NDArray[Any]
    shares: Any
    max_accuracy_loss: float | None
    _held_out: tuple[tuple[Scores, Integers, Floats | None], Any]

    def _logits(self, X: Any) -> Floats:
        """Return calibrated logits at the training shares, with no offsets."""
        raise NotImplementedError

    def _set_aim(self, aim: Aim) -> None:
        """Decide by `aim` from now on. This may be a shallow copy, so write into no array."""
        raise NotImplementedError

    def _fit_shares(
        self,
        scores: Scores,
        codes: Integers,
        weights: Floats | None = None,
        calibration: Calibration | None = None,
    ) -> None:
        held_out = HeldOut(scores, codes, weights, calibration)
        self._aim_with(held_out)
        # Plain tuples, so that a pickle names no private class.
        self._held_out = held_out.thinned()[:3], calibration and tuple(calibration)

    def _aim_with(self, held_out: HeldOut) -> None:
        self._set_aim(
            aim(
                held_out.scores,
                held_out.codes,
                held_out.weights,
                calibration=held_out.calibration,
                shares=None if self.shares is None else check_shares(self.shares, self.classes_),
                max_accuracy_loss=self.max_accuracy_loss,
                n_jobs=getattr(self, "n_jobs", None),
            )
        )

    def _kept_scores(self) -> HeldOut:
        check_is_fitted(self)
        if not hasattr(self, "_held_out"):
            raise ValueError("This model was saved without its held-out scores. Refit it.")
        rows, calibration = self._held_out
        return HeldOut(*rows, calibration and Calibration(*calibration))

    def estimate_shares(self, X: Any) -> ShareEstimate:
        """Estimate how common each class is among unlabelled rows.

        Counting the predictions would lean toward the training shares. This finds the shares
        under which the rows' calibrated probabilities are likeliest. It warns if the rows fit no
        mixture of the training classes.

        Parameters
        ----------
        X : array-like
            A batch of rows, as `predict` takes them.

        Returns
        -------
        ShareEstimate
            `classes`, `shares`, the 95% intervals' `low` and `high`, and `fits_mixture`.
        """
        kept = self._kept_scores()
        known = kept.scores if kept.calibration is None else kept.calibration.logits(kept.scores)
        weights = np.ones(len(known)) if kept.weights is None else kept.weights
        estimate = estimate_from_logits(
            as_columns(self._logits(X)), as_columns(known), kept.codes, weights, self.classes_
        )
        if not estimate.fits_mixture:
            warnings.warn(
                "These rows fit no mixture of the training classes, so more has changed than the "
                "shares, and the estimate may be far off. Look for a batch effect or a new class.",
                stacklevel=2,
            )
        return estimate

    def with_shares(self, shares: Any) -> Self:
        """Return a copy that predicts for rows with other class shares, with no retraining.

        Parameters
        ----------
        shares : mapping, array-like of shape (n_classes,) or ShareEstimate
            How often each class occurs: by label, or in the order of `classes_`.

        Returns
        -------
        estimator
            The copy, whose probabilities are also calibrated for those shares.
        """
        kept = self._kept_scores()
        if isinstance(shares, ShareEstimate):
            shares = dict(zip(shares.classes.tolist(), shares.shares.tolist(), strict=True))
        check_shares(shares, self.classes_)
        aimed = copy.copy(self)
        aimed.shares = copy.copy(shares)
        aimed._aim_with(kept)
        return aimed
