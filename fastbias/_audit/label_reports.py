"""The audit of many labels: a report for each."""

from typing import Any

from .._utils.text import plain, text_table
from .report import Report


class LabelReports(dict[Any, Report]):
    """The audit of many labels: a dict from each label's name, or its index, to its `Report`.

    Printing it gives a line for each label. A label that all the rows have, or none, has no report.
    """

    def failures(self, *limits: float, **named: Any) -> list[str]:
        """Return every label's `Report.failures`, under the same limits."""
        return [
            f"Label {label!r}: {failure}"
            for label, report in self.items()
            for failure in report.failures(*limits, **named)
        ]

    def check(self, *limits: float, **named: Any) -> None:
        """Raise AssertionError if there are any `failures`, for use in a test."""
        if failures := self.failures(*limits, **named):
            raise AssertionError("\n".join([*failures, "", repr(self)]))

    def to_dict(self) -> dict[str, Any]:
        """Return each label's report as plain values, in a list under `labels`."""
        return {"labels": [{"label": plain(k)} | report.to_dict() for k, report in self.items()]}

    def __repr__(self) -> str:
        rows = [["label", "occurs", "bias", "accuracy", "verdict", "most in a group"]]
        for label, report in self.items():
            figures = [f"{report.prior:.1%}", f"{report.bias:+z.1%}", f"{report.accuracy:.1%}"]
            worst = max(report.by_group, key=lambda group: abs(group.bias), default=None)
            group = "" if worst is None else f"{worst.bias:+z.1%} in {worst.group!r}"
            rows.append([str(label), *figures, report.verdict, group])
        return text_table([row if rows[-1][-1] else row[:-1] for row in rows])
