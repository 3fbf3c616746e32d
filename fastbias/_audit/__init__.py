"""Audit a classifier: how biased it is, what would remove that, and at what price."""

from .api import audit
from .label_reports import LabelReports
from .logged import audit_predictions
from .remedy import Remedy
from .report import Report

__all__ = ["LabelReports", "Remedy", "Report", "audit", "audit_predictions"]
