"""A report as HTML, with its style and its charts inline."""

from collections.abc import Sequence
from html import escape

from .figures import ClassFigures, Figures, GroupFigures, quoted, remedy_sentence, shortened
from .tables import (
    Table,
    class_table,
    feature_table,
    group_table,
    heading,
    percent,
    span,
    summary,
)

_ROWS = 60
_NAME_WIDTH = 60
_GREY, _BLUE = "#8a8f98", "#0072b2"

# Rules are scoped and colours inherited, so that a notebook keeps its own look, light or dark.
_STYLE = """
.fastbias { font: 15px/1.45 system-ui, sans-serif; max-width: 64em; overflow-wrap: anywhere; }
.fastbias h2 { font-size: 1.3em; margin: 0 0 .6em; }
.fastbias h3 { font-size: 1.1em; margin: 1.6em 0 .3em; }
.fastbias p { margin: .5em 0; }
.fastbias .note { opacity: .75; font-size: .9em; }
.fastbias .advice { padding: .4em 1em; background: #8882; border-left: 4px solid #888; }
.fastbias .avoidable { border-color: #d55e00; }
.fastbias .unavoidable { border-color: #0072b2; }
.fastbias .absent { border-color: #009e73; }
.fastbias pre { margin: .5em 0; white-space: pre-wrap; font-size: .9em; background: none; }
.fastbias .scroll { overflow-x: auto; }
.fastbias table { border-collapse: collapse; font-size: .93em; margin: 0; table-layout: auto; }
.fastbias td, .fastbias th { padding: .25em 0 .25em 1em; text-align: right; }
.fastbias td { border-top: 1px solid #8884; font-variant-numeric: tabular-nums; }
.fastbias td { white-space: nowrap; }
.fastbias th { font-weight: 400; opacity: .8; vertical-align: bottom; overflow-wrap: normal; }
.fastbias tr > :first-child { padding-left: 0; text-align: left; white-space: normal; }
.fastbias bdi { display: block; width: max-content; max-width: 14em; overflow: hidden; }
.fastbias .chart { width: 100%; min-width: 9em; text-align: left; }
.fastbias .words bdi { max-width: min(42em, 65vw); }
.fastbias svg { display: block; overflow: visible; }
"""

_DEFINITIONS = {
    "demographic_parity": "Demographic parity: the class is predicted equally often",
    "equal_opportunity": "Equal opportunity: it is missed equally often",
    "equalized_odds": "Equalized odds: misses and false alarms are both equally common",
    "predictive_parity": "Predictive parity: a prediction of it is right equally often",
    "weak_calibration": "Weak calibration: so is a prediction of either class",
    "subgroup_accuracy": "Subgroup accuracy: the model is equally accurate",
    "no_bias_amplification": "No bias: in each group, it is predicted as often as it occurs",
}


def document(report: Figures) -> str:
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        '<meta name="color-scheme" content="light dark">\n'
        f"<title>{escape(heading(report))}</title>\n</head>\n"
        f'<body style="max-width: 60em; margin: 2em auto; padding: 0 1em">\n{fragment(report)}\n'
        "</body>\n</html>\n"
    )


def fragment(report: Figures) -> str:
    code = f"<pre>{escape(report.remedy.code)}</pre>" if report.remedy.code else ""
    parts = [
        # The two ignore classes stop a notebook from reading $ in a name as mathematics.
        f'<section class="fastbias tex2jax_ignore mathjax_ignore"><style>{_STYLE}</style>',
        f"<h2>{escape(heading(report))}</h2>",
        f'<div class="advice {report.verdict}"><p>{escape(report.finding)}</p>',
        f"<p><strong>{escape(remedy_sentence(report))}</strong></p>{code}</div>",
        _table(feature_table(report)) if report.features else "",
        *_classes(report),
        *(_groups(report) if report.by_group else []),
        *(_two_classes(report) if report.prior is not None else []),
        "</section>",
    ]
    return "\n".join(parts)


def _classes(report: Figures) -> list[str]:
    table = class_table(report, _ROWS)
    legend = " ".join(
        f'<span style="color: {colour}">■</span>&nbsp;{name}'
        for colour, name in ((_GREY, "occurs"), (_BLUE, "predicted"))
    )
    if report.prior is None:
        meaning = (
            "The model's bias is the share of its predictions that must change for all the shares "
            "to match; chance alone adds some."
        )
    else:
        meaning = f"The model's bias is that of class {quoted(report.pos_label)}."
    return [
        "<h3>How often each class occurs, and is predicted</h3>",
        f"<p>{summary(report)}.</p>",
        _table(table, legend, _share_bars(table.items)),
        _note(
            "A class's bias is its predicted share minus its true share, and its ratio the first "
            f"divided by the second. {meaning} Recall is the share of a class's rows that the "
            "model finds, and precision the share of its predictions of it that are right."
        ),
    ]


def _groups(report: Figures) -> list[str]:
    table = group_table(report, _ROWS, rates=True)
    parts = ["<h3>By group</h3>", _table(table, "bias, beside zero", _bias_intervals(table.items))]
    if report.group_report is None:
        return [*parts, _note("Chance alone gives a small group some bias: see its interval.")]
    gaps, label = report.group_report.definitions(), quoted(report.pos_label)
    rows = [[words, percent(gaps[name])] for name, words in _DEFINITIONS.items()]
    return [
        *parts,
        _note(
            f"These rates are for class {label}. False alarms are a share of the rows without it, "
            "and misses a share of the rows with it."
        ),
        "<h3>Definitions of fairness</h3>",
        _table(Table([f"for class {label}", "largest gap"], rows), kind="words"),
        _note(
            "A gap of 0% meets the definition. Small groups widen these gaps by chance, and where "
            "the class is more common in some groups, no imperfect model meets them all."
        ),
    ]


def _two_classes(report: Figures) -> list[str]:
    rows = [
        ("Bias to expect of the most accurate model, as the classes overlap", report.unavoidable),
        ("Bias beyond that", report.excess),
    ]
    if report.systematic_interval is not None:
        words = f"Mean bias of a refit (95% interval {span(report.systematic_interval)})"
        rows.append((words, report.systematic_bias))
    shown = [[words, percent(value, "+")] for words, value in rows]
    shown += [
        [words, percent(share)]
        for words, share in (
            ("Weights that favour it", report.weight_asymmetry),
            ("Features that are higher in it", report.mean_asymmetry),
        )
        if share is not None
    ]
    columns = [f"for class {quoted(report.pos_label)}", ""]
    return ["<h3>Details</h3>", _table(Table(columns, shown), kind="words")]


def _note(text: str) -> str:
    return f'<p class="note">{escape(text)}</p>'


def _table(table: Table, legend: str = "", charts: list[str] | None = None, kind: str = "") -> str:
    def row(tag: str, cells: list[str], chart: str) -> str:
        name, *figures = cells
        parts = [f"<{tag}><bdi>{escape(shortened(name, _NAME_WIDTH))}</bdi></{tag}>"]
        parts += [f'<{tag} class="chart">{chart}</{tag}>'] if chart else []
        parts += [f"<{tag}>{escape(figure)}</{tag}>" for figure in figures]
        return f"<tr>{''.join(parts)}</tr>"

    body = zip(table.rows, charts or [""] * len(table.rows), strict=True)
    rows = [row("th", table.columns, legend), *(row("td", cells, chart) for cells, chart in body)]
    left_out = _note(table.left_out) if table.left_out else ""
    return f'<div class="scroll {kind}"><table>{"".join(rows)}</table></div>{left_out}'


def _share_bars(classes: Sequence[ClassFigures]) -> list[str]:
    """Draw each class's true share above its predicted share."""
    top = max(max(c.true_share, c.predicted_share) for c in classes)
    return [
        _strip(
            f'<rect y="1" height="9" width="{c.true_share / top:.1%}" fill="{_GREY}"/>'
            f'<rect y="11" height="9" width="{c.predicted_share / top:.1%}" fill="{_BLUE}"/>',
            f"occurs {c.true_share:.1%}, predicted {c.predicted_share:.1%}",
        )
        for c in classes
    ]


def _bias_intervals(groups: Sequence[GroupFigures]) -> list[str]:
    """Draw each group's bias as a dot on its interval, beside a line at zero."""
    ends = [0, *(value for g in groups for value in (g.bias, *g.interval))]
    low, width = min(ends), max(ends) - min(ends) or 1

    def x(value: float) -> str:
        return f"{0.03 + 0.94 * (value - low) / width:.1%}"

    return [
        _strip(
            f'<line x1="{x(0)}" x2="{x(0)}" y1="-5" y2="26" stroke="{_GREY}"/>'
            f'<line x1="{x(g.interval[0])}" x2="{x(g.interval[1])}" y1="10.5" y2="10.5" '
            f'stroke="{_BLUE}" stroke-width="2"/>'
            f'<circle cx="{x(g.bias)}" cy="10.5" r="4" fill="{_BLUE}"/>',
            f"bias {g.bias:.1%}",
        )
        for g in groups
    ]


def _strip(shapes: str, label: str) -> str:
    """Draw one table row's chart, so that names wrap as the browser sees fit."""
    return f'<svg width="100%" height="21" role="img" aria-label="{label}">{shapes}</svg>'
