"""Measure influence inside a PyTorch classifier, and remove its bias amplification."""

from .._utils.exports import publish
from .._utils.extras import needs_extra

with needs_extra("torch"):
    from ._audit import audit
    from ._debias import NetworkExpert, debias
    from ._features import features
    from ._influence import influence, layer_statistics
    from ._statistics import LayerStatistics

__all__ = [
    "LayerStatistics",
    "NetworkExpert",
    "audit",
    "debias",
    "features",
    "influence",
    "layer_statistics",
]
publish(__name__)
