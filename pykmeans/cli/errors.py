"""The exception for errors that do not concern the input file."""

# The file name in an `OSError` of that stream.
STANDARD_OUTPUT = "standard output"


class CommandError(Exception):
    """An error whose message is printed as it is.

    The message of a `ValueError`, in contrast, is prefixed with the name of the input file.
    """
