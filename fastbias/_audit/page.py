"""A report as HTML, with its style and its chart inline."""

from html import escape

from .figures import Figures
from .tables import Table, heading, tables

# Rules are scoped and colours inherited, so that a notebook keeps its own look, light or dark.
_STYLE = """
.fastbias { font: 15px/1.45 system-ui, sans-serif; max-width: 46em; }
.fastbias h2 { font-size: 1.3em; margin: 0 0 .6em; }
.fastbias h3 { font-size: 1em; margin: 1.3em 0 .3em; }
.fastbias div { overflow-x: auto; }
.fastbias table { border-collapse: collapse; font-size: 1em; margin: 0; table-layout: auto; }
.fastbias td, .fastbias th { padding: .2em 1.2em .2em 0; text-align: left; }
.fastbias td { border-top: 1px solid #8884; }
.fastbias th { font-weight: 400; opacity: .75; }
.fastbias .number { text-align: right; font-variant-numeric: tabular-nums; white-space: nowrap; }
.fastbias svg { width: 100%; height: auto; }
.fastbias text { fill: currentColor; font-size: 13px; }
.fastbias p { margin: 1.4em 0 0; padding: .7em 1em; background: #8882; border-left: 4px solid; }
.fastbias .avoidable { border-color: #d55e00; }
.fastbias .unavoidable { border-color: #0072b2; }
.fastbias .absent { border-color: #009e73; }
.fastbias .inconclusive { border-color: #888; }
"""


def document(report: Figures) -> str:
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        '<meta name="color-scheme" content="light dark">\n'
        f"<title>{escape(heading(report))}</title>\n</head>\n"
        f'<body style="max-width: 44em; margin: 2em auto; padding: 0 1em">\n{fragment(report)}\n'
        "</body>\n</html>\n"
    )


def fragment(report: Figures) -> str:
    parts = [
        # The two ignore classes stop a notebook from reading $ in a name as mathematics.
        f'<section class="fastbias tex2jax_ignore mathjax_ignore"><style>{_STYLE}</style>',
        f"<h2>{escape(heading(report))}</h2>",
        _chart(report),
        *map(_table, tables(report)),
        f'<p class="{report.verdict}">{escape(report.advice)}</p>',
        "</section>",
    ]
    return "\n".join(parts)


def _table(table: Table) -> str:
    def row(cells: list[str], tag: str) -> str:
        kinds = (' class="number"' if side == ">" else "" for side in table.align)
        pairs = zip(kinds, cells, strict=True)
        return f"<tr>{''.join(f'<{tag}{kind}>{escape(c)}</{tag}>' for kind, c in pairs)}</tr>"

    rows = [row(table.columns, "th")] if table.columns else []
    rows += [row(cells, "td") for cells in table.rows]
    return f"<h3>{escape(table.title)}</h3>\n<div><table>{''.join(rows)}</table></div>"


def _chart(report: Figures) -> str:
    """Draw the bias as a bar in its two parts, with its interval, and a dot for each refit."""
    refits = sorted(set(report.refit_biases))
    reach = max(0.05, *(abs(value) for value in (*report.interval, report.bias, *refits)))
    step = next(s for s in (0.025, 0.05, 0.1, 0.2, 0.25, 0.5) if 2 * s >= reach)

    def x(value: float) -> float:
        return round(340 + 150 * value / step, 1)

    def bar(start: float, end: float, colour: str) -> str:
        left, right = sorted((x(start), x(end)))
        return f'<path d="M{left} 46H{right}" stroke="{colour}" stroke-width="26"/>'

    def tick(value: float) -> str:
        line = f'<path d="M{x(value)} 26V88" stroke="#888" opacity="{0.3 if value else 1}"/>'
        text = f"{100 * value:+g}%" if value else "0"
        return f'{line}<text x="{x(value)}" y="104" text-anchor="middle">{text}</text>'

    low, high = map(x, report.interval)
    shapes = [
        *(tick(k * step) for k in range(-2, 3)),
        bar(0, report.unavoidable, "#0072b2"),
        bar(report.unavoidable, report.bias, "#d55e00"),
        f'<path d="M{low} 39v14m0-7H{high}m0-7v14" stroke="currentColor" fill="none"/>',
        *(f'<circle cx="{x(b)}" cy="75" r="4" fill="#888" opacity=".7"/>' for b in refits),
        '<text x="40" y="14"><tspan fill="#0072b2">■</tspan> unavoidable\u2003'
        '<tspan fill="#d55e00">■</tspan> excess\u2003⊢⊣ 95% interval'
        + ('\u2003<tspan fill="#888">●</tspan> one refit' if refits else "")
        + "</text>",
    ]
    label = f"A bias of {report.bias:+.1%}, of which {report.excess:+.1%} is excess"
    return f'<svg viewBox="0 0 680 112" role="img" aria-label="{label}">{"".join(shapes)}</svg>'
