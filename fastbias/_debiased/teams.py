"""Put the folds' models into teams of eight, which train side by side."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._kernels.logistic import N_LANES
from .._utils.aliases import Floats, Integers


class Team(NamedTuple):
    """Models that train side by side, one a lane.

    `signs[row, lane]` is the label as ±1, or 0 at `held_out`. Each row of `readout` gives the
    lanes' shares in one of the models to return.
    """

    signs: NDArray[np.float32]
    held_out: tuple[Integers, Integers]
    n_training: Floats
    prior_logits: Floats
    readout: Floats


def make_teams(positive: NDArray[np.bool_], folds: Integers, readout: Floats) -> list[Team]:
    """Train model k on the rows outside fold k, for each column of `readout`.

    Any model past the last fold's therefore trains on all rows.
    """
    padded = np.zeros((len(readout), readout.shape[1] + -readout.shape[1] % N_LANES))
    padded[:, : readout.shape[1]] = readout
    sizes = np.bincount(2 * folds + positive, minlength=2 * padded.shape[1]).reshape(-1, 2)
    zeros, ones = (sizes.sum(axis=0, dtype=np.float64) - sizes).T
    labels = np.where(positive, np.float32(1), np.float32(-1))
    teams = []
    for first in range(0, padded.shape[1], N_LANES):
        rows = np.flatnonzero(folds // N_LANES == first // N_LANES)
        held_out, models = (rows, folds[rows] - first), slice(first, first + N_LANES)
        signs = np.repeat(labels, N_LANES).reshape(-1, N_LANES)
        signs[held_out] = 0
        n_training, prior_logits = (zeros + ones)[models], np.log(ones / zeros)[models]
        teams.append(Team(signs, held_out, n_training, prior_logits, padded[:, models]))
    return teams
