"""The ``crowd-models`` command. It only parses and prints; the work is the library's."""

import gc
import io
import os
import signal
import socket
import sys
import threading
import time
import warnings
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

from crowd_models._util.errors import InputError
from crowd_models.cli.parser import PROGRAM, build_parser

__all__ = ["main"]

_SECONDS_TO_TIDY_UP = 2


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The status is 0, 2 for bad input, or 130 after Ctrl-C."""
    try:
        args = build_parser().parse_args(argv)
    except SystemExit as stop:
        return int(stop.code or 0)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    reported = threading.Lock()
    if argv is None:
        _exit_soon_after_ctrl_c(reported)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            _command(args.module, args.function, is_whole_process=argv is None)(args)
            sys.stdout.flush()
    except KeyboardInterrupt:
        return _interrupted(reported)
    except BrokenPipeError:  # the reader, such as head, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError, MemoryError) as error:
        print(f"{PROGRAM}: error: {_described(error)}", file=sys.stderr)
        return 2
    return 0


def _interrupted(reported: threading.Lock) -> int:
    if reported.acquire(blocking=False):
        print("Interrupted.", file=sys.stderr, flush=True)
    return 130


def _exit_soon_after_ctrl_c(reported: threading.Lock) -> None:
    """Python sees Ctrl-C only when a call to the compiler returns, so a thread listens as well."""
    listener, notifier = socket.socketpair()
    notifier.setblocking(False)
    signal.set_wakeup_fd(notifier.detach())

    def watch() -> None:
        while listener.recv(1)[0] != signal.SIGINT:
            pass
        time.sleep(_SECONDS_TO_TIDY_UP)
        os._exit(_interrupted(reported))

    threading.Thread(target=watch, daemon=True).start()


def _command(module: str, name: str, is_whole_process: bool) -> Callable[..., None]:
    """Import a command only when it runs, so that --help and a mistyped option answer at once."""
    if is_whole_process:  # searching PyMC's imports for garbage, again and again, takes a second
        gc.disable()
    command = getattr(import_module(f"crowd_models.cli.{module}"), name)
    if is_whole_process:
        gc.freeze()
        gc.enable()
    return command


def _described(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return f"Out of memory. {error}" if isinstance(error, MemoryError) else str(error)


def _show_warning(message: Warning | str, *details: Any, **more: Any) -> None:
    print("Warning:", *str(message).split(), file=sys.stderr)
