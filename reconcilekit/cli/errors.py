"""A mistake of the user's gets one line. An error in their own code keeps its traceback."""

from reconcilekit.errors import Error


class CommandError(Error):
    """Names what is wrong, and what to do about it."""
