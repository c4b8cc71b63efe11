"""The error that a user can put right."""


class UserError(Exception):
    """A mistake in the input. The message names the file, the cause and the remedy in a line or two."""


class NewerFormatError(UserError):
    """A later release wrote the file. Unlike a damaged one, it must never be made again."""
