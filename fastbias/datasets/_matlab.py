"""Read a .mat file. SciPy's reader can crash on a damaged one, so it runs in a child process."""

import pickle
import subprocess
import sys
from pathlib import Path
from typing import Any

from scipy import io


def read_mat(path: Path | str) -> dict[str, Any]:
    """Return an intact file's variables by name."""
    with open(path, "rb") as file:
        return {name: value for name, value in io.loadmat(file).items() if name[:2] != "__"}


def read_mat_in_child(path: Path) -> dict[str, Any]:
    """Like `read_mat`, but a crash becomes a ValueError."""
    # Run as a script, this file loads SciPy alone, and never the caller's __main__.
    done = subprocess.run([sys.executable, "-P", __file__, path], capture_output=True)
    if done.returncode:
        detail = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise ValueError(f"SciPy's reader stopped with status {done.returncode}. {detail}".strip())
    result = pickle.loads(done.stdout)  # written below, not taken from the file
    if isinstance(result, Exception):
        raise result
    return result


if __name__ == "__main__":
    try:
        outcome: Any = read_mat(sys.argv[1])
    except Exception as error:
        outcome = error
    pickle.dump(outcome, sys.stdout.buffer, protocol=5)
