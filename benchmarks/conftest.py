"""Print each group of benchmarks as ratios to its `fastbias` entry, measured in the same run.

A benchmark sets `benchmark.group` to the work and names peers in a `who` parameter. One that
times only a share of the work sets `benchmark.extra_info["scale"]` to the factor that gives the
whole.
"""

from collections import defaultdict

from tests.conftest import data_file, real_set  # noqa: F401


def pytest_terminal_summary(terminalreporter, config):
    groups = defaultdict(dict)
    for run in config._benchmarksession.benchmarks:
        if run.stats.data:
            seconds = run.stats.median * run.extra_info.get("scale", 1)
            groups[run.group][(run.params or {}).get("who", "fastbias")] = seconds
            groups[run.group] |= run.extra_info.get("peers", {})
    terminalreporter.section("median times, and each peer's time over ours")
    for group, seconds in groups.items():
        ours = seconds.pop("fastbias", None)
        if ours is not None:
            peers = "".join(
                f"; {who} {time * 1e3:,.2f} ms ({time / ours:,.3f}×)"
                for who, time in seconds.items()
            )
            terminalreporter.write_line(f"{group}: fastbias {ours * 1e3:,.2f} ms{peers}")
