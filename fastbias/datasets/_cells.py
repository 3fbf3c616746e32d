"""Turn cells of text into numbers and labels."""

import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._utils.aliases import Floats
from .._utils.labels import as_labels
from .._utils.text import listed

Cells: TypeAlias = NDArray[Any]  # of str objects

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "?")
_NUMBER = re.compile(r"\s*[-+]?[.,]?\d[\d.,\xa0\u202f]*([eE][-+]?\d+)?\s*")
_WHOLE = re.compile(r"\s*\d+(\.0)?\s*")
_QUANTITY = re.compile(rf"[^\w#]*{_NUMBER.pattern}(\W*|(?<=\s)\w{{1,3}})")  # such as 5% or 2 kg


def tidy(cell: str) -> str:
    return unicodedata.normalize("NFC", cell.strip().strip("\0"))


def tidied(column: Cells) -> Cells:
    spelling = {cell: tidy(cell) for cell in set(column)}
    return np.array([spelling[cell] for cell in column], dtype=object)


def fold(cell: str) -> str:
    return tidy(cell).casefold()


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def is_whole(cell: str) -> bool:
    return bool(_WHOLE.fullmatch(cell))


def is_text(column: Cells) -> bool:
    """Say whether a column is of words or gaps, rather than of numbers with a few mistakes."""
    if is_number(column[0]):
        return False
    cells = [cell for cell in column[:1000] if fold(cell) not in MISSING]
    cells = cells or [cell for cell in set(column) if fold(cell) not in MISSING]
    return 4 * sum(bool(_QUANTITY.fullmatch(cell)) for cell in cells) <= len(cells)


def numbers(cells: Cells, names: Sequence[str], decimal: str | None) -> Floats:
    """Return the finite numbers in the columns `names`, or say which cell has none."""
    parse = _parser("\t".join(map("\t".join, cells)), decimal)
    try:
        values = np.fromiter(map(parse, cells.flat), np.float64, cells.size)
        if np.isfinite(values).all():
            return values.reshape(cells.shape)
    except ValueError:
        pass
    place = next(i for i, cell in enumerate(cells.flat) if not _is_finite(parse, cell))
    row, column = divmod(place, cells.shape[1])
    raise ValueError(
        f"Column {names[column]!r} needs a plain, finite number in each row, but row {row + 1:,} "
        f"of the data has {cells[row, column][:40]!r}. Mend it, or leave out its row or column."
    )


def _is_finite(parse: Callable[[str], float], cell: str) -> bool:
    try:
        return bool(np.isfinite(parse(cell)))
    except ValueError:
        return False


def _parser(text: str, decimal: str | None) -> Callable[[str], float]:
    """Return a parser for the numbers in `text`, which must agree on their decimal mark."""
    if decimal not in (None, ",", "."):
        raise ValueError(f'decimal must be "," or ".", got {decimal!r}.')
    if decimal is None and "," in text:
        marks = [mark for mark in ",." if mark in text and _is_decimal(mark, text)]
        if len(marks) != 1:
            example = re.search(r"[^\t]{0,20},[^\t]{0,20}", text)
            raise ValueError(
                f"The comma in {example and example[0]!r} may or may not be the decimal mark. "
                'Say which is: decimal="," or decimal="." (--decimal).'
            )
        decimal = marks[0]
    mark, other = ",." if decimal == "," else ".,"
    if not any(group in text for group in (other, "\xa0", "\u202f")):
        return float if mark == "." else lambda cell: float(cell.replace(",", "."))
    groups = re.compile(rf"(?<=\d)[{other}\xa0\u202f](?=\d{{3}}(?!\d))")
    swap = str.maketrans(mark + other, ".,")
    return lambda cell: float(groups.sub("", cell).translate(swap))


def _is_decimal(mark: str, text: str) -> bool:
    """Say whether some number has `mark` where it cannot be grouping thousands."""
    grouped = re.compile(rf"[1-9]\d{{0,2}}([{mark}]\d{{3}})+")
    found = re.finditer(rf"\d+[{mark}][\d{mark}]+", text)
    return any(not grouped.fullmatch(number[0]) for number in found)


def labels(
    cells: NDArray[Any], names: Sequence[str], decimal: str | None, match_case: bool | None = None
) -> NDArray[Any]:
    """Return the columns `names` as class labels: whole numbers if they can be, or tidy text."""
    if cells.dtype.kind not in "OU":
        found = as_labels(cells.ravel(), f"the column {names[0]!r}").reshape(cells.shape)
        return found.astype(np.int64) if found.dtype.kind == "f" else found
    texts = cells.ravel().tolist()
    counts = Counter(texts)
    for cell in counts:
        if fold(cell) in MISSING:
            row, column = divmod(texts.index(cell), len(names))
            raise ValueError(
                f"Column {names[column]!r} has no label in row {row + 1:,} of the data, but "
                f"{cell!r}. Delete such rows, or rename the class if it is one."
            )
    spelling: dict[str, Any] = {}
    if all(is_number(cell) and not re.search(r"[1-9]\d{15}|\..*\.", cell) for cell in counts):
        values = numbers(np.array(list(counts), dtype=object)[:, None], names[-1:], decimal)[:, 0]
        if len(fractions := values[values % 1 != 0]):
            raise ValueError(
                f"Column {' or '.join(map(repr, names))} is continuous ({listed(fractions, 2)}), "
                "not class labels. In an audit, a model's probabilities go in --score."
            )
        spelling = dict(zip(counts, map(int, values), strict=True))
    elif match_case:
        spelling = {cell: tidy(cell) for cell in counts}
    else:
        spelling = _usual_spellings(counts, is_asked=match_case is not None)
    return np.array([spelling[cell] for cell in texts]).reshape(cells.shape)


def _usual_spellings(counts: Counter[str], is_asked: bool) -> dict[str, str]:
    """Return the commonest spelling of each label, among those that are one word."""
    usual: dict[str, str] = {}
    spelling = {}
    for cell, _ in counts.most_common():
        # Letters and short genotypes, such as Aa, differ by case alone.
        word = unicodedata.normalize("NFKC", fold(cell)).removesuffix(".")
        key = word if is_asked or len(word) > 2 or word == "no" else tidy(cell)
        spelling[cell] = usual.setdefault(key, tidy(cell))
    merged = [cell for cell in counts if spelling[cell] != tidy(cell)]
    if is_asked or not merged:
        return spelling
    for cell in merged:
        pair = tidy(cell), spelling[cell]
        if pair[0].removesuffix(".") != pair[1].removesuffix(".") and any(map(_is_mixed, pair)):
            raise ValueError(
                f"The labels {listed(pair)} differ only in case. Pass match_case=True "
                "(--match-case) if they are two classes, or False (--no-match-case) if one."
            )
    message = f"Reading {listed(merged)} as {listed(spelling[cell] for cell in merged)}."
    warnings.warn(message, stacklevel=2)
    return spelling


def _is_mixed(label: str) -> bool:
    """Say whether a capital follows a small letter, as in AaBb, which is no slip of typing."""
    return any(one.islower() and other.isupper() for one, other in pairwise(label))


def group_names(column: NDArray[Any], name: str) -> NDArray[Any]:
    """Return a column as groups. Rows with none would pass for one group, so they are refused."""
    column = tidied(column) if column.dtype.kind in "OU" else column
    if column.dtype == object and "" in column:
        raise ValueError(
            f"Column {name!r} is blank in row {list(column).index('') + 1:,} of the data."
        )
    return column
