"""Messages for people go to standard error, and results to standard output."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, TextIO

#: What a command returns: its result for ``--json``, and as text.
Answer = tuple[dict[str, Any], str]


def write(stream: TextIO, text: str) -> None:
    """If this fails, the stream is given up, or Python would try again on leaving and complain."""
    try:
        print(text, end="", file=stream, flush=True)
    except OSError:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        raise


def say(message: str) -> None:
    with suppress(OSError):  # a lost note is no reason to lose the work
        write(sys.stderr, message + "\n")


def numbered(problems: list[str], most: int = 30) -> str:
    """Several problems as one message."""
    if len(problems) == 1:
        return problems[0]
    items = (f"({number}) {problem}." for number, problem in enumerate(problems[:most], 1))
    return f"{len(problems)} things need settling: {' '.join(items)}"


def listed(names: Iterable[str], most: int = 30) -> str:
    quoted = [repr(name) for name in names]
    return ", ".join(quoted[:most]) + (
        f" and {len(quoted) - most} more" if len(quoted) > most else ""
    )
