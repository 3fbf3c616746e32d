import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binom, halfnorm, norm

pytest.importorskip("numpyro")

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from numpyro.infer.util import log_density

from fastbias.fairness._discriminant import Cells, _matching_log_odds, model

CELLS = Cells(
    group=np.array([0, 1, 0, 1]),
    location=np.array([0, 0, 1, 1]),
    stops=np.array([900.0, 400, 50, 0]),
    searches=np.array([40.0, 30, 2, 0]),
    hits=np.array([12.0, 7, 0, 0]),
)
SHAPES = {"cutoff_spread": (), "cutoff_group_offset": (2,), "cutoff_offset": (4,)}
for name in ("phi", "delta"):
    SHAPES |= {f"{name}_centre": (), f"{name}_group": (2,), f"{name}_location": (1,)}


def effects(values, name):
    locations = values[f"{name}_location"] * CELLS.location
    return values[f"{name}_group"][CELLS.group] + locations


def plain_log_density(values):
    """The published model, with no change of variables."""
    phi, delta = expit(effects(values, "phi")), np.exp(effects(values, "delta"))
    hit = phi * norm.sf(values["cutoff"], delta)
    searched = hit + (1 - phi) * norm.sf(values["cutoff"])
    terms = [
        binom.logpmf(CELLS.searches, CELLS.stops, searched),
        binom.logpmf(CELLS.hits, CELLS.searches, hit / searched),
        norm.logpdf(values["cutoff"], values["cutoff_group"][CELLS.group], values["cutoff_spread"]),
        norm.logpdf(values["cutoff_group"]),
        halfnorm.logpdf(values["cutoff_spread"]),
    ]
    for name in ("phi", "delta"):
        terms += [
            norm.logpdf(values[f"{name}_centre"]),
            norm.logpdf(values[f"{name}_group"], values[f"{name}_centre"], 0.2),
            norm.logpdf(values[f"{name}_location"], 0, 0.3),
        ]
    return sum(np.sum(term) for term in terms)


def test_the_change_of_variables_keeps_the_posterior():
    def convert(point):
        sampled = unravel(point)
        density, trace = log_density(model, (CELLS, 0.2, 0.3), {}, sampled)
        names = [name.removesuffix("_offset") for name in SHAPES]
        values = {name: trace[name]["value"] for name in names}
        origin = _matching_log_odds(CELLS, jnp.exp(effects(values, "delta").mean()))
        values["phi_centre"] += origin
        values["phi_group"] += origin
        return ravel_pytree(values)[0], (values, density)

    with jax.enable_x64(True):
        zeros, unravel = ravel_pytree({name: np.zeros(shape) for name, shape in SHAPES.items()})
        evaluate = jax.jit(jax.jacfwd(convert, has_aux=True))
        points = np.random.default_rng(0).uniform(0.05, 0.9, (5, len(zeros)))
        results = [jax.device_get(evaluate(point)) for point in points]
    constants = [
        plain_log_density(values) + np.linalg.slogdet(jacobian)[1] - density
        for jacobian, (values, density) in results
    ]
    assert constants == pytest.approx([constants[0]] * 5, abs=1e-8)
