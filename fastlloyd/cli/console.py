"""Messages for people go to standard error, and results to standard output."""

import os
import sys
from contextlib import suppress
from typing import Any, TextIO

#: What a command returns: its result for ``--json``, and as text.
Answer = tuple[dict[str, Any], str]


def write(stream: TextIO, text: str) -> None:
    """If this fails, the stream is given up, or Python would try again on leaving and complain."""
    encoding = getattr(stream, "encoding", None) or "utf-8"
    text = text.encode(encoding, "backslashreplace").decode(encoding)
    try:
        print(text, end="", file=stream, flush=True)
    except OSError:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        raise


def say(message: str) -> None:
    with suppress(OSError):  # a lost note is no reason to lose the work
        write(sys.stderr, message + "\n")
