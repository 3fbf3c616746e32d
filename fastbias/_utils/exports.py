"""Pickle public classes under their public paths, so that their modules are free to move.

Changing a class's `__module__` would do that too, but `inspect` could then not find its source.
"""

import copyreg
import sys
from functools import partial
from importlib import import_module
from typing import Any


def publish(package: str) -> None:
    """Have the classes in the package's `__all__` pickled as its own."""
    module = sys.modules[package]
    for name in module.__all__:
        value = getattr(module, name)
        if isinstance(value, type) and value not in copyreg.dispatch_table:  # its first home
            copyreg.pickle(value, partial(_reduce, package, name))


def _reduce(package: str, name: str, instance: Any) -> Any:
    _, (_, *arguments), *contents = instance.__reduce_ex__(2)
    return new_instance, (package, name, *arguments), *contents


def new_instance(package: str, name: str, *arguments: Any) -> Any:
    """Return an instance of a public class, for a pickle to fill in."""
    if package.partition(".")[0] != "fastbias":
        raise ValueError(f"{package!r} is not a part of fastbias.")
    kind = getattr(import_module(package), name)
    return kind.__new__(kind, *arguments)


new_instance.__module__ = "fastbias"
