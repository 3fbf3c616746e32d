"""Many labels: a table with a 0 or 1 for each row and label, where each column is a decision."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import check_scalar

from .._input.frames import as_array
from .._input.labels import shape_of
from .._input.matrix import as_floats
from .._runtime.aliases import Floats, Mask
from .._runtime.memory import require_memory
from .._runtime.text import listed
from .._runtime.threads import map_threads, spans, thread_count
from .._scores.class_scores import Kind, check_kind, lie_from_0_to_1
from .._scores.softmax import Scores
from .._scores.tables import classes_named, score_names

_FIRST_ROWS = 1000  # are enough to show that most tables are not one-hot


@dataclass(frozen=True, eq=False)
class LabelTable:
    """`values[i, k]` says whether row i has the label `names[k]`. Unnamed labels count from 0."""

    values: Mask
    names: NDArray[Any]
    is_named: bool

    @classmethod
    def of(cls, y: Any, name: str, like: "LabelTable | None" = None) -> Self:
        """Validate a table, and put its columns in the order of those of `like`."""
        if not is_table(y):
            raise ValueError(f"{name} must have a column for each label, as the other labels do.")
        values = _as_booleans(y, name)
        if like is not None:
            return cls(like.columns_of(values, y, name), like.names, like.is_named)
        return cls._named(values, y, name)

    @classmethod
    def scored_by(cls, scores: Any) -> Self:
        """Return the labels that the columns of some scores are for, with no rows."""
        width = label_scores(scores, "scores").shape[1]
        return cls._named(np.zeros((0, width), dtype=bool), scores, "scores")

    @classmethod
    def _named(cls, values: Mask, given: Any, name: str) -> Self:
        names = score_names(given)
        if names is None:
            return cls(values, np.arange(values.shape[1]), False)
        if len(set(names)) < len(names):
            raise ValueError(f"{name} has two columns of one name.")
        return cls(values, np.fromiter(names, object), True)

    def __len__(self) -> int:
        return len(self.values)

    def columns_of(self, values: NDArray[Any], given: Any, name: str) -> NDArray[Any]:
        return in_label_order(values, given, self.names.tolist(), self.is_named, name)

    def scores(self, scores: Any, kind: Kind | None, name: str) -> tuple[Scores, Kind]:
        """Return a score for each of these labels, and the kind that they all are."""
        values = self.columns_of(label_scores(scores, name), scores, name)
        check_kind(values, kind, name)
        return values, kind or ("probabilities" if lie_from_0_to_1(values) else "logits")


def is_table(y: Any) -> bool:
    shape = shape_of(y)
    return len(shape) == 2 and shape[1] > 1


def from_one_hot(y: Any, name: str, multi_label: bool | None) -> Any:
    """Return each row's class if `multi_label` is False and y is a table, and otherwise y."""
    if multi_label is None or y is None:
        return y
    check_scalar(multi_label, "multi_label", (bool, np.bool_))
    if multi_label and not is_table(y):
        raise ValueError(f"multi_label is True, but {name} has no column for each label.")
    if multi_label or not is_table(y):
        return y
    table = LabelTable.of(y, name)
    if (table.values.sum(axis=1) != 1).any():
        raise ValueError(f"multi_label is False, but some rows of {name} have no label or several.")
    return np.array(table.names.tolist())[table.values.argmax(axis=1)]


def many_labels(y: Any, name: str, multi_label: bool | None) -> LabelTable | None:
    """Return y's labels, if it has many. It has been through `from_one_hot`."""
    if y is None or not is_table(y):
        return None
    table = LabelTable.of(y, name)
    if multi_label is None:
        refuse_one_hot(table.values)
    return table


def refuse_one_hot(has_label: Mask) -> None:
    """Refuse to guess whether rows of one label each are classes."""
    if all((rows.sum(axis=1) == 1).all() for rows in (has_label[:_FIRST_ROWS], has_label)):
        raise ValueError(
            "Every row has exactly one label. Pass multi_label=False if these are one-hot classes, "
            "or multi_label=True if each column is a label of its own."
        )


def label_scores(scores: Any, name: str) -> Scores:
    values = as_array(scores)
    if values.ndim != 2 or values.dtype.kind not in "biuf":
        raise ValueError(f"{name} must have a number for each row and label, got {values.shape}.")
    return values


def in_label_order(
    values: NDArray[Any], given: Any, labels: list[Any], is_named: bool, name: str
) -> NDArray[Any]:
    """Return the `values` of the table that was `given`, with a column for each label in turn."""
    if values.shape[1] != len(labels):
        raise ValueError(f"{name} has {values.shape[1]} columns, for {len(labels)} labels.")
    names = score_names(given)
    if names is None or names == labels:
        return values
    if set(names) != set(labels):
        found = classes_named(names, np.array(labels))
        if found is None and not is_named:
            return values
        if found is None or set(found.tolist()) != set(labels):
            raise ValueError(
                f"{name} has the columns {listed(names)}, but the labels are {listed(labels)}. "
                "Rename them, or pass an array to go by position."
            )
        names = found.tolist()
    places = {label: place for place, label in enumerate(names)}
    return np.ascontiguousarray(values[:, [places[label] for label in labels]])


def label_shares(shares: Any, labels: Sequence[Any]) -> list[tuple[float, float]]:
    """Return, for each label, the shares of the rows without it and with it."""
    given = [shares.get(label) for label in labels] if hasattr(shares, "keys") else shares
    values: Floats = np.atleast_1d(np.array(given, dtype=np.float64))
    if values.shape != (len(labels),) or not ((values >= 0) & (values <= 1)).all():
        raise ValueError(f"shares must give each of the labels {listed(labels)} a share of rows.")
    return [(1 - share, share) for share in values.tolist()]


def _as_booleans(y: Any, name: str) -> Mask:
    if sparse.issparse(y):
        matrix = as_floats(y)
        require_memory(y.shape[0] * y.shape[1], f"Expanding {name}")
        _check_binary(matrix.data, matrix.data != 0, name)
        return matrix.astype(bool).toarray()
    values = as_array(y)
    if not values.size:
        raise ValueError(f"{name} has no rows.")
    # The kernels add the bytes, and a True from Pillow is 255.
    if values.dtype.kind in "biu" and values.itemsize == 1 and values.view(np.uint8).max() <= 1:
        return np.ascontiguousarray(values).view(bool)
    table = np.empty(values.shape, dtype=bool)

    def convert(rows: slice) -> None:
        try:
            np.not_equal(values[rows], 0, out=table[rows])
        except TypeError:  # text, or pandas' NA
            raise _not_binary(name) from None
        _check_binary(values[rows], table[rows], name)

    # In small pieces, the second look at each finds it in the cache.
    pieces = spans(len(values), 32 * values.size, 1)
    map_threads(convert, pieces, thread_count(None, values.size))
    return table


def _check_binary(values: NDArray[Any], is_set: Mask, name: str) -> None:
    if np.count_nonzero(values == 1) != np.count_nonzero(is_set):
        raise _not_binary(name)


def _not_binary(name: str) -> ValueError:
    return ValueError(
        f"{name} has several columns, so each must be a label, with a 0 or 1 in every row. It has "
        "other or missing values."
    )
