"""Read an ARFF file's attributes as they are declared."""

import re
from collections.abc import Iterable

import numpy as np

from .._utils.extras import needs_extra
from ._table import Table

# Weka reads `integer` as any number, and ignores a range. liac-arff would truncate the one, and
# refuses the other, and dates.
_ATTRIBUTE = r"""(?i)^(\s*@attribute\s+(?:"[^"]*"|'[^']*'|\S+)\s+)"""
_NUMERIC = re.compile(_ATTRIBUTE + r"(integer|real|numeric)\b.*")
_DATE = re.compile(_ATTRIBUTE + r"date\b.*")


def read_arff(lines: Iterable[str]) -> Table:
    with needs_extra("files"):
        import arff
    data = arff.load(_DATE.sub(r"\1string", _NUMERIC.sub(r"\1real", line)) for line in lines)
    rows = [[name for name, _ in data["attributes"]]]
    rows += [["?" if value is None else str(value) for value in row] for row in data["data"]]
    table = Table.of_cells(np.array(rows, dtype=object), header=True)
    table.label = rows[0][-1]  # as in Weka
    table.levels = {
        j: kind for j, (_, kind) in enumerate(data["attributes"]) if isinstance(kind, list)
    }
    table.is_declared = True
    return table
