"""Time calls side by side, and word their ratios."""

import time
from statistics import median
from timeit import timeit

TURNS = 3
_TURN_SECONDS = 0.04
_SLOW_SECONDS = 2  # a call that takes longer is timed once
_SPIN_SECONDS = 0.12  # for which BLAS's threads keep their cores after a call


def side_by_side(calls):
    """Return each call's median time. They take turns, so a busy spell on the host slows all."""
    times = {name: [] for name in calls}
    for _ in range(TURNS):
        for name, call in calls.items():
            if times[name] and times[name][0] > _SLOW_SECONDS:
                continue
            time.sleep(_SPIN_SECONDS)
            turn = [timeit(call, number=1)]
            while sum(turn) < _TURN_SECONDS:
                turn.append(timeit(call, number=1))
            times[name].append(median(turn))
    return {name: median(turns) for name, turns in times.items()}


def figure(value):
    """Give two significant digits."""
    rounded = float(f"{value:.2g}")
    if rounded >= 10:
        return f"{rounded:,.0f}"
    return f"{rounded:#.2g}"


def duration(seconds):
    return f"{figure(seconds)} s" if seconds >= 1 else f"{figure(1e3 * seconds)} ms"


def speed_up(ours, peer):
    """Word how many times quicker we are, in bold where we lose."""
    ratio = f"{figure(peer / ours)}×"
    return ratio if peer >= ours else f"**{ratio}**"


def markdown(rows):
    """Lay out {row: {column: text}} as a table."""
    columns = list(dict.fromkeys(column for cells in rows.values() for column in cells))
    lines = [f"| | {' | '.join(columns)} |", "|---|" + "--:|" * len(columns)]
    for name, cells in rows.items():
        lines.append(f"| {name} | {' | '.join(cells.get(column, '') for column in columns)} |")
    return "\n".join(lines)
