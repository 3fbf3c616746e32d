"""Audit a binary classifier: how biased it is, why, and what to do about it."""

from .api import audit
from .report import Report

__all__ = ["Report", "audit"]
