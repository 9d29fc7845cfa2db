"""A mistake of the user's gets one line. An error in their own code keeps its traceback."""


class CommandError(Exception):
    """Names what is wrong, and what to do about it."""
