"""Opening a user's NumPy file."""

import tokenize
from pathlib import Path

import numpy as np

from jdepth.errors import UserError


def open_npy(path: Path) -> np.ndarray:
    """Reads only the header, and never unpickles."""
    try:
        return np.lib.format.open_memmap(path, "r")
    except (OSError, ValueError, TypeError, OverflowError, SyntaxError, tokenize.TokenError) as error:
        raise UserError(
            f"Cannot read {path} as an array of numbers ({str(error)[:120]}). Save it with numpy.save."
        ) from None
