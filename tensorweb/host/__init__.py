"""Tools for the developer's computer: the command line, the site builder, the pytest plugin."""


class HostError(Exception):
    """A failure whose message says all that the user needs, so no traceback is shown."""
