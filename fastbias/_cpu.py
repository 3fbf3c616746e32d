"""Choose the vector instructions that the kernels use."""

import os

from ._kernels.probe import widest_instruction_set

INSTRUCTION_SETS = ("baseline", "avx2", "avx512")[: widest_instruction_set() + 1]


def instruction_set() -> int:
    """Return the kernels' code for the widest set, or for the one that FASTBIAS_ISA names."""
    name = os.environ.get("FASTBIAS_ISA") or INSTRUCTION_SETS[-1]
    if name not in INSTRUCTION_SETS:
        raise ValueError(f"FASTBIAS_ISA is {name!r}, but this CPU offers {INSTRUCTION_SETS}.")
    return INSTRUCTION_SETS.index(name)
