"""What callers of both packages need, so that a script can import this one alone."""

from sequoia_proc.errors import InputError
from sequoia_proc.runs.progress import show_progress
from sequoia_proc.version import __version__

__all__ = ["InputError", "__version__", "show_progress"]
