"""The ``fastlloyd`` command."""

import io
import json
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from typing import Any

from numba.core import event

from ..loop.verify import VerificationError
from .console import say, write
from .parser import build_parser
from .publish import NO_ROOM, OutputError

BAD_INPUT, BAD_OUTPUT, MISMATCH, INTERRUPTED = 2, 3, 4, 130
_EXPECTED = (
    ValueError,
    TypeError,
    OSError,
    ImportError,
    MemoryError,
    RuntimeError,
    KeyboardInterrupt,
)


class _CompileNotice(event.Listener):
    said = False

    def on_start(self, _: Any) -> None:
        if not self.said:
            self.said = True
            say("Compiling kernels for this CPU. This happens once, and takes some seconds.")

    def on_end(self, _: Any) -> None:
        pass


def _exit_code(error: BaseException) -> int:
    if isinstance(error, OSError) and error.errno in NO_ROOM:
        return BAD_OUTPUT
    codes = {OutputError: BAD_OUTPUT, VerificationError: MISMATCH, KeyboardInterrupt: INTERRUPTED}
    return next((code for kind, code in codes.items() if isinstance(error, kind)), BAD_INPUT)


def _show(text: str) -> None:
    try:
        write(sys.stdout, text)
    except OSError as error:
        raise OutputError(f"cannot write to standard output: {error.strerror}") from None


def _parse(argv: Sequence[str] | None) -> Namespace:
    """argparse would pass over a failure to print its help."""
    printed = io.StringIO()
    try:
        with redirect_stdout(printed):
            return build_parser().parse_args(argv)
    finally:
        if printed.getvalue():
            _show(printed.getvalue())


def main(argv: Sequence[str] | None = None) -> int:
    args = Namespace(json=False)
    try:
        args = _parse(argv)
        with event.install_listener("numba:compile", _CompileNotice()), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            summary, text = args.run(args)
        _show((json.dumps(summary, indent=2) if args.json else text) + "\n")
    except _EXPECTED as error:
        message, code = " ".join(str(error).split()) or type(error).__name__, _exit_code(error)
        say(f"fastlloyd: error: {message}")
        if args.json:
            with suppress(OutputError):
                _show(json.dumps({"error": message, "exit_code": code}) + "\n")
        return code
    return MISMATCH if summary.get("identical") is False else 0
