"""Group fairness: rates by group, fair thresholds, and tests for bias in stops and searches."""

from .._extras import needs_extra

with needs_extra("fairness"):
    from ._report import GroupReport, group_report

__all__ = [
    "GroupReport",
    "group_report",
]
