"""Give public classes their public paths, so that pickles of them name nothing private."""

import sys


def publish(package: str) -> None:
    """Mark the classes in the package's `__all__` as its own."""
    module = sys.modules[package]
    for name in module.__all__:
        if isinstance(value := getattr(module, name), type):
            value.__module__ = package
