"""Take an estimator apart into what a study can share, or leave the study to scikit-learn."""

import copy
from collections.abc import Callable, Hashable, Iterable
from numbers import Number
from typing import Any, NamedTuple, TypeVar

from sklearn import get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from .._input.labels import factorize
from .._input.matrix import is_anndata, unwrapped
from .._input.order import is_dask
from .._matrix.cupy import is_on_gpu
from .._mitigation import ExpertClassifier, L1Classifier, ParityClassifier
from .._offsets.classifier import OffsetClassifier
from .._sgd import SGDClassifier
from .._sgd.settings import Settings

Result = TypeVar("Result")

_REPAIRS = (ExpertClassifier, ParityClassifier, L1Classifier)
# scikit-learn's tags do not say whether a transformer reads y. None of these does.
_UNSUPERVISED = (
    "sklearn.preprocessing._data",
    "sklearn.decomposition",
    "sklearn.feature_extraction",
)


class UnsupportedError(Exception):
    """The engine cannot run this study."""


def ours_or_theirs(
    X: Any, y: Any, ours: Callable[[], Result], theirs: Callable[[], Result]
) -> Result:
    """Run a study on the engine, or else by scikit-learn's own function.

    That also gets any study in which something fails, and applies `error_score` or words the error.
    """
    try:
        return ours()
    except UnsupportedError:
        is_supported = False
    except Exception as error:
        if isinstance(error, MemoryError) or is_ours_alone(X):
            raise
        is_supported = True
    try:
        return theirs()
    except (TypeError, ValueError):
        if is_supported:
            factorize(y)  # names a gap in the labels, on which scikit-learn's splitters crash
        raise


def is_ours_alone(X: Any) -> bool:
    """Say whether X is of a kind that scikit-learn cannot split."""
    return is_anndata(X) or is_on_gpu(X) or is_dask(unwrapped(X))


class Steps(NamedTuple):
    """A Pipeline whose steps before the last are yet to be fitted. Equal ones share a `key`."""

    pipeline: Any
    key: Hashable
    reads_labels: bool


class Candidate(NamedTuple):
    """One setting of an estimator: its last step, and the `settings` of the SGD in that."""

    head: Any
    settings: Settings
    steps: Steps | None

    @property
    def is_repair(self) -> bool:
        return type(self.head) is not SGDClassifier


def candidates_of(estimator: Any, settings: Iterable[dict[str, Any]]) -> list[Candidate]:
    """Return the estimator with each of these sets of parameters."""
    last = _last_name(estimator)
    prefix = "" if last is None else f"{last}__"
    bases: dict[Hashable, tuple[Any, Steps | None]] = {}
    found = []
    for params in list(settings):  # which stay alive, since some are known by their ids
        own = {k.removeprefix(prefix): v for k, v in params.items() if k.startswith(prefix)}
        others = {k: v for k, v in params.items() if not k.startswith(prefix)}
        key = frozenset((name, _identity(value)) for name, value in others.items())
        if key not in bases:
            base = clone(estimator)
            base = base.set_params(**clone(others, safe=False)) if others else base
            steps_key = frozenset(pair for pair in key if pair[0] != last)
            bases[key] = (base, None) if last is None else (base[-1], _steps(base, steps_key))
        head, steps = bases[key]
        if own:
            head = copy.deepcopy(head).set_params(**clone(own, safe=False))
        found.append(Candidate(head, _learner(head)._settings(), steps))
    return found


def weights_for(estimator: Any, params: dict[str, Any] | None, groups: Any = None) -> Any:
    """Return the sample weights among `fit`'s arguments, which the engine takes no others of."""
    last = _last_name(estimator)
    head = estimator if last is None else estimator[-1]
    _learner(head)
    others = dict(params or {})
    is_routed = get_config()["enable_metadata_routing"] and (others or groups is not None)
    weights = others.pop("sample_weight" if last is None else f"{last}__sample_weight", None)
    if others or is_routed:
        raise UnsupportedError
    return weights


def _last_name(estimator: Any) -> str | None:
    return estimator.steps[-1][0] if type(estimator) is Pipeline else None


def _identity(value: Any) -> Hashable:
    return (type(value), value) if isinstance(value, Number | str) else id(value)


def _steps(pipeline: Any, key: Hashable) -> Steps:
    transforms_metadata = pipeline.transform_input != Pipeline([]).transform_input
    if transforms_metadata or get_tags(pipeline).input_tags.pairwise:
        raise UnsupportedError
    modules = [type(step).__module__ for _, step in pipeline.steps[:-1]]
    return Steps(pipeline, key, not all(module.startswith(_UNSUPERVISED) for module in modules))


def _learner(head: Any) -> SGDClassifier:
    learner = head
    if type(head) in _REPAIRS:
        learner = head._learner()
    elif type(head) is OffsetClassifier:
        learner = head.estimator
    if type(learner) is not SGDClassifier or learner.warm_start:
        raise UnsupportedError
    return learner
