"""The threshold test's model (Pierson, Corbett-Davies and Goel), sampled with NumPyro.

A driver carries contraband with probability φ. The officer sees a signal, N(δ, 1) if so and
N(0, 1) if not, and searches above a cut-off. The risk at the cut-off is the threshold.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from .._extras import needs_extra

with needs_extra("bayes"):
    import jax
    import jax.numpy as jnp
    import numpyro
    from jax.scipy.special import erfc, expit
    from numpyro import diagnostics
    from numpyro.distributions import HalfNormal, Normal
    from numpyro.infer import MCMC, NUTS, init_to_median

Floats = NDArray[np.float64]


class Cells(NamedTuple):
    """The counts of each pair of group and location."""

    group: NDArray[np.intp]
    location: NDArray[np.intp]
    stops: Floats
    searches: Floats
    hits: Floats


def _above(x: Any) -> Any:
    # The floor keeps logarithms finite far out in the tail, where early warm-up can stray.
    return erfc(x / np.sqrt(2)) / 2 + 1e-300


def _outcomes(cutoff: Any, phi: Any, delta: Any) -> tuple[Any, Any, Any]:
    """Return the probabilities that a stop ends in a hit, an empty search and no search."""
    hit, empty = phi * _above(cutoff - delta), (1 - phi) * _above(cutoff)
    return hit, empty, jnp.maximum(1 - hit - empty, 1e-300)


def _sample_cutoffs(cells: Cells, phi: Any, delta: Any, mean: Any, spread: Any) -> Any:
    """Sample cut-offs whose prior is N(`mean`, `spread`).

    A busy cell's search rate all but fixes its cut-off given φ and δ, a ridge that the sampler
    would crawl along. So it moves in units of a normal approximation to the cut-off's posterior.
    This is a change of variables: a poor approximation costs time and leaves the posterior exact.
    """
    rate = (cells.searches + 0.5) / (cells.stops + 1)
    quantile = -special.ndtri(rate)
    step = rate * (1 - rate) / stats.norm.pdf(quantile)
    matching = quantile + phi * delta
    for _ in range(3):
        hit, empty, unsearched = _outcomes(matching, phi, delta)
        matching += step * (jnp.log((hit + empty) / unsearched) - special.logit(rate))
    precision = cells.stops * rate * (1 - rate) / step**2
    variance = 1 / (precision + spread**-2)
    unit = Normal().expand([len(rate)])
    offset = numpyro.sample("offset", unit)
    cutoff = variance * (precision * matching + mean / spread**2) + jnp.sqrt(variance) * offset
    prior = Normal(mean, spread).log_prob(cutoff) + jnp.log(variance) / 2
    numpyro.factor("cutoff_prior", (prior - unit.log_prob(offset)).sum())
    return cutoff


def _sample_effects(name: str, cells: Cells, group_scale: float, location_scale: float) -> Any:
    """Sample a group's effect plus a location's, for each cell. Location 0 has none."""
    centre = numpyro.sample(f"{name}_centre", Normal())
    groups = Normal(centre, group_scale).expand([int(cells.group.max()) + 1])
    locations = Normal(0, location_scale).expand([int(cells.location.max())])
    return (
        numpyro.sample(f"{name}_group", groups)[cells.group]
        + jnp.pad(numpyro.sample(f"{name}_location", locations), (1, 0))[cells.location]
    )


def model(cells: Cells, group_scale: float, location_scale: float) -> None:
    """The joint density of the parameters and the counts."""
    log_odds = _sample_effects("phi", cells, group_scale, location_scale)
    phi = expit(log_odds)
    delta = jnp.exp(_sample_effects("delta", cells, group_scale, location_scale))
    mean = numpyro.sample("cutoff_group", Normal().expand([int(cells.group.max()) + 1]))
    spread = numpyro.sample("cutoff_spread", HalfNormal())
    cutoff = _sample_cutoffs(cells, phi, delta, mean[cells.group], spread)

    hit, empty, unsearched = _outcomes(cutoff, phi, delta)
    likelihood = (
        cells.hits * jnp.log(hit)
        + (cells.searches - cells.hits) * jnp.log(empty)
        + (cells.stops - cells.searches) * jnp.log(unsearched)
    )
    numpyro.factor("counts", likelihood.sum())
    numpyro.deterministic("threshold", expit(log_odds + delta * (cutoff - delta / 2)))
    numpyro.deterministic("search_rate", hit + empty)
    numpyro.deterministic("hit_rate", hit / (hit + empty))


def sample_posterior(
    cells: Cells,
    *,
    group_scale: float,
    location_scale: float,
    n_chains: int,
    n_warmup: int,
    n_draws: int,
    seed: int,
) -> tuple[dict[str, Floats], int]:
    """Return each quantity's draws by chain, and the number of divergent transitions."""
    shared = [f"{name}_{level}" for name in ("phi", "delta") for level in ("centre", "group")]
    kernel = NUTS(
        model,
        dense_mass=[(*shared, "cutoff_group", "cutoff_spread")],
        target_accept_prob=0.9,
        # A tuned chain needs depth 5; the cap saves the long, useless paths of early warm-up.
        max_tree_depth=(6, 10),
        init_strategy=init_to_median(num_samples=5),
    )

    # Compiling the whole chain, its start-up included, is several seconds quicker than leaving
    # NumPyro to compile each operation, and every chain reuses the result.
    @jax.jit
    def run_chain(key: Any) -> tuple[dict[str, Any], Any]:
        sampler = MCMC(kernel, num_warmup=n_warmup, num_samples=n_draws, progress_bar=False)
        sampler.run(key, cells, group_scale, location_scale)
        return sampler.get_samples(), sampler.get_extra_fields()["diverging"].sum()

    # Millions of stops need float64; the context leaves the caller's JAX settings alone.
    with jax.enable_x64(True):
        keys = jax.random.split(jax.random.key(seed), n_chains)
        chains, divergences = zip(*(jax.device_get(run_chain(key)) for key in keys), strict=True)
    draws = {name: np.stack([chain[name] for chain in chains]) for name in chains[0]}
    return draws, int(sum(divergences))


def convergence(draws: Floats) -> tuple[float, float]:
    """Return the worst split R-hat and effective size of draws shaped (chain, draw, ...)."""
    effective = diagnostics.effective_sample_size(draws)
    return float(diagnostics.split_gelman_rubin(draws).max()), float(effective.min())
