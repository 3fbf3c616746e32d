"""The web page's charts, one strip to a table row, so that names wrap as the browser sees fit."""

from collections.abc import Sequence

from .figures import ClassFigures, GroupFigures

TRUE, PREDICTED = "#8a8f98", "#0072b2"


def share_bars(classes: Sequence[ClassFigures]) -> list[str]:
    """Draw each class's true share above its predicted share."""
    top = max(max(c.true_share, c.predicted_share) for c in classes)
    return [
        _strip(
            f'<rect y="1" height="9" width="{c.true_share / top:.1%}" fill="{TRUE}"/>'
            f'<rect y="11" height="9" width="{c.predicted_share / top:.1%}" fill="{PREDICTED}"/>',
            f"occurs {c.true_share:.1%}, predicted {c.predicted_share:.1%}",
        )
        for c in classes
    ]


def bias_intervals(groups: Sequence[GroupFigures]) -> list[str]:
    """Draw each group's bias as a dot on its interval, beside a line at zero."""
    ends = [0, *(value for g in groups for value in (g.bias, *g.interval))]
    low, width = min(ends), max(ends) - min(ends) or 1

    def x(value: float) -> str:
        return f"{0.03 + 0.94 * (value - low) / width:.1%}"

    return [
        _strip(
            f'<line x1="{x(0)}" x2="{x(0)}" y1="-5" y2="26" stroke="{TRUE}"/>'
            f'<line x1="{x(g.interval[0])}" x2="{x(g.interval[1])}" y1="10.5" y2="10.5" '
            f'stroke="{PREDICTED}" stroke-width="2"/>'
            f'<circle cx="{x(g.bias)}" cy="10.5" r="4" fill="{PREDICTED}"/>',
            f"bias {g.bias:.1%}",
        )
        for g in groups
    ]


def _strip(shapes: str, label: str) -> str:
    return f'<svg width="100%" height="21" role="img" aria-label="{label}">{shapes}</svg>'
