"""An audit's figures, as attributes, text, a dict and a web page."""

import os
import textwrap
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from . import page
from .figures import Figures
from .tables import Table, heading, tables

_WIDTH = 88


class Report(Figures):
    """The result of `audit`. Shares and biases are fractions, for the class `pos_label`.

    `prior` is how often that class occurs in the `n_rows` rows, and `bias` how much more often it
    is predicted, with a 95% `interval`. `distance` estimates how far apart the classes are, and
    `bayes_bias` is the best classifier's bias at that distance (Proposition 1). `unavoidable` is
    the part of `bias` that it covers, and `excess` the rest.

    `verdict` is "avoidable", "unavoidable", "absent" or "inconclusive". `advice` joins the
    `finding` to the `remedy`, whose `action` says what to do.

    With `cv`: `refit_biases`, their mean `systematic_bias` (Eq. 2), and `systematic_interval`.

    For a linear model: `weight_asymmetry` and `mean_asymmetry` are the shares of the non-zero
    weights, and of the differences between class means, that point to `pos_label`. `features`
    lists any whose removal is the remedy, each with a `name`, a `weight` and a `push`.

    With `sensitive_features`: `group_report`, from `fastbias.fairness.group_report`.
    """

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes as plain values, ready for JSON. An undefined rate is None."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        values["features"] = [asdict(feature) for feature in self.features]
        values["remedy"] = asdict(self.remedy)
        if self.group_report is not None:
            values["group_report"] = [
                {"group": str(group)} | {k: v if v == v else None for k, v in rates.items()}
                for group, rates in self.group_report.by_group.to_dict("index").items()
            ]
        return {name: list(v) if isinstance(v, tuple) else v for name, v in values.items()}

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """Return a web page that needs no other file, and write it to `path` if one is given."""
        text = page.document(self)
        if path is not None:
            Path(path).write_text(text, encoding="utf-8")
        return text

    def _repr_html_(self) -> str:
        return page.fragment(self)

    def __repr__(self) -> str:
        advice = textwrap.fill(self.advice, _WIDTH, break_on_hyphens=False)
        return "\n\n".join([heading(self), *map(_as_text, tables(self)), advice])


def _as_text(table: Table) -> str:
    # A name may hold line breaks, or codes that a terminal would obey.
    rows = [
        [cell if cell.isprintable() else repr(cell) for cell in row]
        for row in ([table.columns] if table.columns else []) + table.rows
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join(f"{c:{side}{w}}" for c, side, w in zip(row, table.align, widths, strict=True))
        for row in rows
    ]
    return "\n".join([table.title, *(f"  {line}".rstrip() for line in lines)])
