"""The paper's synthetic generator, its real data sets, and a reader for your own files."""

from ._files import read
from ._real import NAMES, load
from ._synthetic import make_asymmetric

__all__ = ["NAMES", "load", "make_asymmetric", "read"]
