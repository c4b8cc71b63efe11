"""The errors that a user can put right."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """A mistake in the input. The message names the file, the cause and the remedy in a line or two."""


class NewerFormatError(UserError):
    """A later release wrote the file. Unlike a damaged one, it must never be made again."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest of the `known` words, or nothing if none is near."""
    return "".join(f"Did you mean {close}?" for close in difflib.get_close_matches(word, list(known), 1))
