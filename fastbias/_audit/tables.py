"""The words and figures that a report shows, shared by its text and its web page."""

import math
from typing import Any, NamedTuple

from .figures import Figures

_MAX_GROUPS = 30
_GROUP_COLUMNS = {
    "base_rate": "prior",
    "selection_rate": "predicted",
    "bias_amplification": "bias",
    "accuracy_score": "accuracy",
    "false_positive_rate": "FPR",
    "false_negative_rate": "FNR",
}


class Table(NamedTuple):
    """`align` has a "<" or a ">" for each column."""

    title: str
    columns: list[str]
    align: str
    rows: list[list[str]]


def heading(report: Figures) -> str:
    refits = len(report.refit_biases)
    how = f", out of fold in {refits} refit{'s' * (refits > 1)}" if refits else ""
    return f"Bias audit of {report.model} on {report.n_rows:,} rows{how}"


def tables(report: Figures) -> list[Table]:
    shown = [_bias(report), _sources(report), _features(report)]
    if report.group_report is not None:
        shown.append(_groups(report.group_report.by_group))
    return [table for table in shown if table.rows]


def _percent(value: float, sign: str = "") -> str:
    return "n/a" if math.isnan(value) else f"{value:{sign}z.1%}"


def _span(interval: tuple[float, float]) -> str:
    return f"95% interval {_percent(interval[0], '+')} to {_percent(interval[1], '+')}"


def _bias(report: Figures) -> Table:
    rows = [
        ["prior", _percent(report.prior), "how often it occurs"],
        ["predicted", _percent(report.prior + report.bias), "how often it is predicted"],
        ["bias", _percent(report.bias, "+"), _span(report.interval)],
    ]
    if report.systematic_bias is not None and report.systematic_interval is not None:
        note = f"mean over refits, {_span(report.systematic_interval)}"
        rows.append(["systematic", _percent(report.systematic_bias, "+"), note])
    rows.append(["accuracy", _percent(report.accuracy), ""])
    return Table(f"Class {report.pos_label!r}", [], "<><", rows)


def _sources(report: Figures) -> Table:
    best = f"the best classifier's bias is {_percent(report.bayes_bias, '+')}"
    rows = [
        [
            "unavoidable",
            _percent(report.unavoidable, "+"),
            f"at distance {report.distance:.2f}, {best}",
        ],
        ["excess", _percent(report.excess, "+"), "what Proposition 1 does not explain"],
    ]
    shares = [
        ("weight asymmetry", report.weight_asymmetry, "of the weights favour this class"),
        ("mean asymmetry", report.mean_asymmetry, "of the features are higher in this class"),
    ]
    rows += [[name, _percent(share), note] for name, share, note in shares if share is not None]
    return Table("How much is avoidable", [], "<><", rows)


def _features(report: Figures) -> Table:
    rows = [[f.name, f"{f.weight:+.3g}", f"{f.push:+.3f}"] for f in report.features]
    columns = ["feature", "weight", "push (score SDs)"]
    return Table("Features to drop", columns, "<>>", rows)


def _groups(by_group: Any) -> Table:
    title = "By group"
    if len(by_group) > _MAX_GROUPS:
        title += f": the {_MAX_GROUPS} largest of {len(by_group):,}"
        by_group = by_group.nlargest(_MAX_GROUPS, "count")
    rows = [
        [", ".join(map(str, group)) if isinstance(group, tuple) else str(group)]
        + [f"{rates['count']:,.0f}"]
        + [_percent(rates[k], "+" if name == "bias" else "") for k, name in _GROUP_COLUMNS.items()]
        for group, rates in by_group.iterrows()
    ]
    columns = ["group", "rows", *_GROUP_COLUMNS.values()]
    return Table(title, columns, "<" + ">" * (len(columns) - 1), rows)
