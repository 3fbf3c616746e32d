"""The words and figures that a report shows, shared by its text and its web page."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .figures import Figures, bias_sign, printable

_GROUP_RATES = {
    "base_rate": "occurs",
    "selection_rate": "predicted",
    "false_positive_rate": "false alarms",
    "false_negative_rate": "misses",
}


class Table(NamedTuple):
    """Each row starts with a name, and shows one of `items`. `left_out` counts the others."""

    columns: list[str]
    rows: list[list[str]]
    items: Sequence[Any] = ()
    left_out: str = ""


def heading(report: Figures) -> str:
    refits = len(report.refit_biases)
    how = f", out of fold in {refits:,} refit{'s' * (refits > 1)}" if refits else ""
    return f"Bias audit of {printable(report.model)} on {report.n_rows:,} rows{how}"


def summary(report: Figures) -> str:
    sign = bias_sign(report)
    return (
        f"Bias {percent(report.bias, sign)} (95% interval {span(report.interval, sign)}), "
        f"accuracy {percent(report.accuracy)}"
    )


def percent(value: float | None, sign: str = "") -> str:
    return "n/a" if value is None or value != value else f"{value:{sign}z.1%}"


def span(interval: tuple[float, float], sign: str = "+") -> str:
    return f"{percent(interval[0], sign)} to {percent(interval[1], sign)}"


def class_table(report: Figures, limit: int) -> Table:
    shown = _first(report.by_class, limit, lambda c: -abs(c.bias))
    rows = [
        [
            printable(c.label),
            percent(c.true_share),
            percent(c.predicted_share),
            percent(c.bias, "+"),
            span(c.interval),
            "n/a" if c.ratio is None else f"{c.ratio:.2f}",
            percent(c.recall),
            percent(c.precision),
        ]
        for c in shown
    ]
    columns = ["class", "occurs", "predicted", "bias", "95% interval", "ratio", "recall"]
    others = len(report.by_class) - len(shown)
    left_out = f"({others:,} more with less bias, in by_class)" * bool(others)
    return Table([*columns, "precision"], rows, shown, left_out)


def group_table(report: Figures, limit: int, *, rates: bool = False) -> Table:
    shown, sign = _first(report.by_group, limit, lambda g: -g.n_rows), bias_sign(report)
    columns = ["group", "rows", "bias", "95% interval", "accuracy"]
    rows = [
        [
            printable(g.group),
            f"{g.n_rows:,}",
            percent(g.bias, sign),
            span(g.interval, sign),
            percent(g.accuracy),
        ]
        for g in shown
    ]
    if rates and report.group_report is not None:
        by_group = report.group_report.by_group.to_dict("index")
        columns += _GROUP_RATES.values()
        for row, g in zip(rows, shown, strict=True):
            row += [percent(by_group[g.group][rate]) for rate in _GROUP_RATES]
    others = len(report.by_group) - len(shown)
    return Table(
        columns, rows, shown, f"({others:,} more with fewer rows, in by_group)" * bool(others)
    )


def feature_table(report: Figures) -> Table:
    rows = [[printable(f.name), f"{f.weight:+.3g}"] for f in report.features]
    return Table(["feature", "weight"], rows)


def _first(items: Sequence[Any], limit: int, key: Callable[[Any], float]) -> Sequence[Any]:
    """Return a few items in their own order, and the first of many in the order of `key`."""
    return items if len(items) <= min(limit, 10) else sorted(items, key=key)[:limit]
