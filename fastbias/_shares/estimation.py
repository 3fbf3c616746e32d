"""Estimate how common each class is in a batch of unlabelled rows.

All of it assumes that only the shares have changed, and not what each class looks like.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, ndtri

from .._utils.aliases import Floats, Integers
from .._utils.text import text_table
from .softmax import probabilities

_Z = float(ndtri(0.975))
_FALSE_ALARMS = 0.01
_STEP_WIDTH = 0.2  # in logits
_PRIOR_ROWS = 2  # what the calibration's word on a class is worth
# Held-out scores come from models trained on fewer rows, so some misfit is to be expected, and
# most of all that the batch's scores are the more confident.
_SMALL_MISFIT, _MORE_CONFIDENT = 0.05, 0.1


@dataclass(frozen=True, eq=False, repr=False)
class ShareEstimate:
    """How common each class is in a batch, from `estimate_shares`. It prints as a table.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
        The labels, in the order of the other arrays.
    shares : ndarray of shape (n_classes,)
        The estimates, which sum to 1.
    low, high : ndarray of shape (n_classes,)
        A 95% interval for each share. It allows for the size of the batch, and for the
        error in the model's calibration.
    fits_mixture : bool
        False if the batch's scores look like no mixture of the training classes, as after a
        batch effect. The other figures are then not to be trusted.
    """

    classes: NDArray[Any]
    shares: Floats
    low: Floats
    high: Floats
    fits_mixture: bool

    def __repr__(self) -> str:
        columns = zip(self.classes, self.shares, self.low, self.high, strict=True)
        rows = [[name, f"{s:.1%}", f"{low:.1%} to {high:.1%}"] for name, s, low, high in columns]
        caveat = "" if self.fits_mixture else "\nThe rows fit no mixture of these classes."
        return text_table([["class", "share", "95% interval"], *rows]) + caveat


def estimate_from_logits(
    batch: Floats, held_out: Floats, codes: Integers, weights: Floats, classes: NDArray[Any]
) -> ShareEstimate:
    """Estimate from the calibrated (n, k) logits of a batch, and of labelled held-out rows."""
    totals = np.bincount(codes, weights, len(classes))
    seen = totals > 0  # nothing can be said of a class that had no labelled rows
    # Without the training prior, the logits are each class's log likelihood.
    batch, held_out = (
        np.maximum(logits[:, seen], -1e9) - np.log(totals[seen]) for logits in (batch, held_out)
    )
    shares, low, high = np.zeros(len(seen)), np.zeros(len(seen)), np.ones(len(seen))
    shares[seen] = likeliest = likeliest_shares(probabilities(batch))
    mixture = _Mixture(batch, held_out, (seen.cumsum() - 1)[codes], weights, likeliest)
    unbiased, errors = mixture.unbiased_shares()
    low[seen] = np.clip(np.minimum(unbiased - _Z * errors, likeliest), 0, 1)
    high[seen] = np.clip(np.maximum(unbiased + _Z * errors, likeliest), 0, 1)
    gaps, gap_errors = mixture.misfits()
    # A share far below 0 means that the batch lies beyond the other classes.
    gaps, gap_errors = np.append(gaps, -unbiased), np.append(gap_errors, errors)
    misfit = gaps + ndtri(_FALSE_ALARMS / len(gaps)) * gap_errors
    return ShareEstimate(classes, shares, low, high, bool(misfit.max() < _SMALL_MISFIT))


def likeliest_shares(likelihoods: Floats) -> Floats:
    """Return the fixed point of Saerens et al.'s EM, with one row added to each class.

    That is Laplace's rule: it stops weak scores from driving a share to 0. Quasi-Newton steps on
    the shares' square roots reach the point in far fewer passes than EM's own.
    """
    n, k = likelihoods.shape

    def objective(roots: Floats) -> tuple[float, Floats]:
        mixed, total = likelihoods @ roots**2, n + k
        value = roots @ roots - (np.log(mixed).sum() + 2 * np.log(roots).sum()) / total
        return value, 2 * (roots - (roots * ((1 / mixed) @ likelihoods) + 1 / roots) / total)

    start = np.sqrt((likelihoods.sum(axis=0) + 1) / (n + k))
    options = {"ftol": 1e-13, "gtol": 1e-8}
    roots = minimize(objective, start, jac=True, bounds=[(1e-8, None)] * k, options=options).x
    return roots**2 / (roots @ roots)


class _Mixture:
    """Compares means over the batch with those over each class's held-out rows.

    A mean over the batch is the classes' means, mixed by their shares. That holds however good
    the calibration is, so its error is measured here instead of assumed away.
    """

    def __init__(
        self, batch: Floats, held_out: Floats, codes: Integers, weights: Floats, shares: Floats
    ) -> None:
        k, rows = len(shares), np.arange(len(codes))
        self.codes, self.shares = codes, shares
        self.parts = weights / np.bincount(codes, weights, k)[codes]
        self.class_means = sparse.csr_array((self.parts, (codes, rows)), shape=(k, len(codes)))
        self.inverse_sizes = np.bincount(codes, self.parts**2, k)
        self.logits = batch + np.log(shares), held_out + np.log(shares)
        self.posteriors = new, known = probabilities(self.logits[0]), probabilities(self.logits[1])
        # These have the mean 1 on their own class and 0 on the others. The nudge to the diagonal
        # makes them huge, and the intervals wide, where the scores cannot tell classes apart.
        unmix = np.linalg.inv(self._by_class(new, known) + 1e-12 * np.eye(k))
        self.votes = new @ unmix, known @ unmix

    def _by_class(self, new: Floats, known: Floats) -> Floats:
        """Return each column's mean in each class. A class of few rows leans on the calibration."""
        posteriors, trust = self.posteriors[0], 1 / (1 + _PRIOR_ROWS * self.inverse_sizes[:, None])
        implied = posteriors.T @ new / (posteriors.sum(axis=0)[:, None] + 1e-300)
        return trust * (self.class_means @ known) + (1 - trust) * implied

    def _variance(self, new: Floats, known: Floats, shares: Floats) -> Floats:
        """Return the variance of each column's mean over the batch, less its mixed class means."""
        residuals = known - (self.class_means @ known)[self.codes]
        scales = shares**2 / np.maximum(1 - self.inverse_sizes, 0.5)
        within = (scales[self.codes] * self.parts**2) @ residuals**2
        return new.var(axis=0) / len(new) + within + 1 / len(new) ** 2

    def _unseen(self, shares: Floats) -> Floats:
        """Return the variance due to one more row of each class, unlike those held out."""
        return (shares * self.inverse_sizes) ** 2

    def unbiased_shares(self) -> tuple[Floats, Floats]:
        """Return the shares that explain the batch's mean probabilities, and their errors."""
        (new, known), errors = self.votes, np.zeros(len(self.shares))
        for _ in range(2):  # the errors grow with the true shares, which are known only so well
            shares = np.minimum(np.hypot(self.shares, errors), 1)
            unseen = self._unseen(shares)
            unseen += (unseen.sum() - unseen) / (len(unseen) - 1)
            errors = np.sqrt(self._variance(new, known, shares) + unseen)
        # Votes that never vary, as when every row has the same scores, say nothing.
        return new.mean(axis=0), errors + (np.ptp(known, axis=0) < 0.5)

    def misfits(self) -> tuple[Floats, Floats]:
        """Return how far the batch's distribution of confidence is from the mixture's, and errors.

        The distributions are compared at the batch's deciles.
        """
        leads = [_lead(logits) for logits in self.logits]
        cuts = np.quantile(leads[0], np.arange(1, 10) / 10)
        # Soft steps, since a tree's few scores differ a little from those of each fold's tree.
        below = [expit((cuts - lead[:, None]) / _STEP_WIDTH) for lead in leads]
        expected = self._by_class(*below)
        new, known = (b - votes @ expected for b, votes in zip(below, self.votes, strict=True))
        variance = self._variance(new, known, self.shares) + self._unseen(self.shares).sum()
        less_confident = new.mean(axis=0) * np.sign(cuts)
        return np.maximum(less_confident, -less_confident - _MORE_CONFIDENT), np.sqrt(variance)


def _lead(logits: Floats) -> Floats:
    """Return how far the best class leads the next, or with two, how far class 1 leads."""
    if logits.shape[1] > 2:
        logits = np.partition(logits, -2, axis=1)[:, -2:]
    return logits[:, 1] - logits[:, 0]
