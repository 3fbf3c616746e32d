"""scikit-learn's own tests of its functions, run on ours.

Most use other estimators, and so check what is handed on. Those of SGD run on the engine.
"""

import inspect
import re
import warnings
from importlib import import_module
from unittest.mock import patch

import pytest

import fastbias as fb
from fastbias import model_selection as ours

NAMES = [name for name in ours.__all__ if name not in ("Fits", "fit_many")]
# Those need scikit-learn's own set-up, a class that we do not replace, or a dropped argument.
DO_NOT_APPLY = "array_api|callback|halving|fit_param_deprecation"
# These fit many of scikit-learn's own models.
SLOW = "params_none|functions_routing|gridsearchcv_cross_val_predict|search_with_2d_array"

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def global_random_seed():
    return 42


def upstream_tests(name):
    replaced = {name: getattr(ours, name) for name in NAMES}
    with (
        warnings.catch_warnings(action="ignore"),
        patch.multiple("sklearn.model_selection", **replaced),
        patch("sklearn.linear_model.SGDClassifier", fb.SGDClassifier),
    ):
        module = import_module(f"sklearn.model_selection.tests.{name}")
    return {
        name: pytest.mark.slow(test) if re.search(SLOW, name) else test
        for name, test in vars(module).items()
        if name.startswith("test_")
        and re.search("|".join([*NAMES, "SearchCV"]), inspect.getsource(test))
        and not re.search(DO_NOT_APPLY, name)
    }


import_module("sklearn.experimental.enable_halving_search_cv")
globals().update(upstream_tests("test_validation") | upstream_tests("test_search"))
