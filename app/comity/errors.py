"""The one kind of error that is the user's to fix."""


class ComityError(Exception):
    """Says in one line what is wrong and what to fix. It never holds a message's text."""
