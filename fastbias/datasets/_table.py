"""A file's columns, whatever its format, and the choice of its features among them."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._utils.aliases import Matrix
from .._utils.memory import require_memory
from .._utils.text import listed
from ._cells import MISSING, Cells, fold, is_number, is_text, is_whole, numbers, tidied, tidy

_LABEL_NAMES = ("y", "label", "labels", "class", "target")
COUNTERS = ("", "unnamed: 0", "index", "rownames")
_IDENTIFIER = re.compile(
    r"unnamed: 0|index|rownames|(sample|patient|subject)(id)?|(.*[ _.])?id", re.IGNORECASE
)
_LEADING_IDENTIFIER = re.compile(r"|.*[a-z]I[dD]")  # further along, these may be genes
# The reads that HTSeq and STAR could give to no gene.
_SUMMARY = re.compile(r"__[a-z]\w+|N_(unmapped|multimapping|noFeature|ambiguous)")
_FEWEST_COUNTED = 20  # rows; a shorter column may run 1, 2, 3 by chance
TRANSPOSE = "If the samples are in columns, pass transpose=True (--transpose)."


class Names(NamedTuple):
    """A column that may name the samples."""

    header: str
    values: NDArray[Any]

    @property
    def is_counter(self) -> bool:
        """Whether it only numbers the rows of its own file, as pandas and R do."""
        return fold(self.header) in COUNTERS and _counts_up(self.values)


@dataclass
class Table:
    """`values` may be features, and are numbers or cells. The `annotations` never are.

    `names` is None if the file gives none, and `label` is the format's own choice of a label.
    `levels` has the values of each column that is declared to hold categories. `identifiers` are
    columns of numbers that name the samples. `left_out` and `dropped` name what is already gone.
    """

    values: Any
    names: list[str] | None = None
    annotations: dict[str, NDArray[Any]] = field(default_factory=dict)
    samples: NDArray[Any] | None = None
    label: str | int | None = None
    taken: set[int] = field(default_factory=set)
    levels: dict[int, list[str]] = field(default_factory=dict)
    is_declared: bool = False  # whether the format vouches for the spelling of its labels
    identifiers: set[int] = field(default_factory=set)
    left_out: list[str] = field(default_factory=list)
    dropped: set[str] = field(default_factory=set)

    @classmethod
    def of_cells(cls, cells: Cells, wanted: Any = None, header: bool | None = None) -> Self:
        """Take the first row as names, unless it is like the rows below it."""
        if header or (header is None and _has_header(cells, wanted)):
            alike = np.flatnonzero(cells[:, 0] == cells[0, 0])
            headers = [i for i in alike if (cells[i] == cells[0]).all()]  # of files joined up
            if len(headers) == len(cells):
                raise ValueError("The file has a header, but no rows.")
            rows = np.delete(cells, headers, axis=0) if len(headers) > 1 else cells[1:]
            return cls(rows, [tidy(name) for name in cells[0]])
        return cls(cells)

    @property
    def columns(self) -> list[str]:
        return self.names or [str(j) for j in range(self.values.shape[1])]

    def take(self, key: str | int) -> NDArray[Any]:
        """Return a column, by its name in any case or else its position, and make it no feature."""
        names, width = [*self.annotations, *(self.names or ())], self.values.shape[1]
        found = [name for name in names if name == key]
        found = found or [
            name for name in names if isinstance(key, str) and fold(name) == fold(key)
        ]
        if len(found) > 1:
            places = [j for j, name in enumerate(self.names or ()) if name in found]
            raise ValueError(
                f"{len(found):,} columns are named {key!r}. Rename one, or give its position: "
                f"{listed(places)}."
            )
        if found and found[0] in self.annotations:
            return self.annotations[found[0]]
        if found:
            place = self.columns.index(found[0])
        elif re.fullmatch(r"-?\d+", str(key)) and -width <= int(key) < width:
            place = int(key) % width
        else:
            raise ValueError(f"There is no column {key!r}. {self._choices()}")
        self.taken.add(place)
        column = self.values[:, [place]]
        column = (column.toarray() if sparse.issparse(column) else column).ravel()
        if not found and self.names and column.dtype == object and self.names[place] in column:
            raise ValueError("The first row may be a sample. Give the file a header.")
        return column

    def default_label(self) -> str | int:
        names = [*self.annotations, *(self.names or ())]
        # Beside an x, or where the format has its own label, y may be a coordinate.
        usual = _LABEL_NAMES[self.label is not None or "x" in map(fold, names) :]
        found = [name for name in names if fold(name) in usual]
        if len(found) == 1 and self.label not in ("y", "Y"):
            return found[0]
        if self.label is None:
            raise ValueError(f"Name the column of labels: label= (--label). {self._choices()}")
        return self.label

    def check_header(self, wanted: Any) -> None:
        """Refuse a header that may as well be a sample, with the only label of its class."""
        if self.names is None or not re.fullmatch(r"-?\d+", str(wanted)):
            return
        over_numbers = [
            name for name, cell in zip(self.names, self.values[0], strict=True) if is_number(cell)
        ]
        if not over_numbers or not all(map(is_number, over_numbers)) or _counts_up(over_numbers):
            return
        if not any(fold(name) in _LABEL_NAMES for name in self.names):
            raise ValueError(
                "The first row may be a sample. If it is the header, give the labels' column by "
                "name. If not, give the file a header."
            )

    def numbered_columns(self, label: Any) -> dict[int, Names]:
        """Return the columns of distinct whole numbers, unless the samples already have names."""
        if self.values.dtype != object or self.names is None or self.has_names():
            return {}
        columns = (Names(name, self.values[:, j]) for j, name in enumerate(self.names))
        return {
            j: column
            for j, column in enumerate(columns)
            if fold(column.header) != fold(str(label))
            and all(map(is_whole, column.values))
            and len(set(column.values)) == len(column.values)
            and not column.is_counter
        }

    def has_names(self) -> bool:
        return not all(key.is_counter for key in self.names_of_samples())

    def names_of_samples(self) -> list[Names]:
        """Return each column that could name the samples: words first, and counters last."""
        if self.samples is not None:
            return [Names("", self.samples)]
        if self.values.dtype != object:
            return []
        headers = self.names or [""] * self.values.shape[1]
        found = [Names(headers[j], tidied(self.values[:, j])) for j in self._not_numbers()]
        found = [each for each in found if len(set(each.values)) == len(each.values)]
        return sorted(found, key=lambda each: (is_whole(each.values[0]), each.is_counter))

    def features(self, decimal: str | None, one_hot: bool) -> tuple[Matrix, list[str], list[str]]:
        """Return the columns not taken as numbers, their names, and the names of any left out."""
        names, left_out, encoded, refused = self.columns, list(self.left_out), {}, []
        others = self._not_numbers() if self.values.dtype == object else []
        summaries = [j for j, name in enumerate(self.names or ()) if _SUMMARY.fullmatch(name)]
        left_out += [names[j] for j in summaries]
        for j in others:
            column = tidied(self.values[:, j])
            levels = sorted(set(column))
            words = set(map(fold, levels))
            is_name = len(levels) == len(column) and j not in self.levels
            if words <= {"true", "false"}:
                encoded[names[j]] = [cell.lower() == "true" for cell in column]
            elif len(levels) == 1 or is_name or words <= set(MISSING):
                left_out.append(names[j])
            elif one_hot:
                require_memory(9 * len(column) * len(levels), f"One-hot encoding {names[j]!r}")
                encoded |= {f"{names[j]}={level}": column == level for level in levels}
            else:
                refused.append(names[j])
        if refused:
            raise ValueError(
                f"The columns {listed(refused)} hold text, categories or identifiers that repeat. "
                "Leave them out with drop= (--drop), or make them features with one_hot=True "
                "(--one-hot)."
            )
        gone = [*self.taken, *others, *summaries]
        kept = np.setdiff1d(np.arange(len(names)), gone).astype(np.intp)
        if not len(kept) and not encoded:
            raise ValueError("No column of numbers is left for the features.")
        X = self.values
        if len(kept) < len(names):
            X = X[:, kept] if sparse.issparse(X) else X.take(kept, axis=1)  # keeps rows together
        names = [names[j] for j in kept]
        X = numbers(X, names, decimal) if X.dtype == object else X
        X = np.column_stack([X, *encoded.values()]) if encoded else X
        return X, [*names, *encoded], left_out

    def _not_numbers(self) -> list[int]:
        """Return the columns of text, and those of numbers that only identify a row."""
        free = (j for j in range(self.values.shape[1]) if j not in self.taken)
        names = self.columns
        return [j for j in free if not self._is_quantity(j, names[j])]

    def _is_quantity(self, j: int, name: str) -> bool:
        column = self.values[:, j]
        if j in self.levels:  # two codes, such as 0 and 1, are as good as their one-hot columns
            return len(self.levels[j]) <= 2 and all(map(is_number, self.levels[j]))
        is_leading = j == 0 or (j == 1 and fold(self.columns[0]) in COUNTERS)
        is_named = _IDENTIFIER.fullmatch(name) or (
            is_leading and _LEADING_IDENTIFIER.fullmatch(name)
        )
        if j in self.identifiers or (is_named and is_whole(column[0])):
            return False
        is_counter = j == 0 and len(column) >= _FEWEST_COUNTED and _counts_up(column)
        return not is_counter and not is_text(column)

    def _choices(self) -> str:
        """Say which columns there are, and where a label may be if the file names none."""
        if self.names is None:
            named = f"The file names {listed(self.annotations)}. " if self.annotations else ""
            return f"{named}A column may be given by its position: 0 is the first, -1 the last."
        names = [*self.annotations, *self.names]
        if 2 * len(set(names)) <= len(names):
            return f"The header repeats {listed(dict(Counter(names).most_common(2)))}. {TRANSPOSE}"
        return f"The columns are {listed(names, 12)}." + f" {TRANSPOSE}" * (not self.annotations)


def _has_header(cells: Cells, wanted: Any) -> bool:
    """Say whether the first row names `wanted`, has a word of its own, or counts the columns."""
    first = cells[0]
    words = (j for j, cell in enumerate(first) if not is_number(cell))
    return any(first[j] == wanted or first[j] not in cells[1:, j] for j in words) or (
        len(first) > 2 and _counts_up(first)
    )


def _counts_up(cells: Any) -> bool:
    start = int(cells[0].strip() == "1")
    return all(cell.strip() == str(i) for i, cell in enumerate(cells, start))
