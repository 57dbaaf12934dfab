"""The ``crowd-models`` command. It only parses and prints; the work is the library's."""

import atexit
import gc
import io
import os
import signal
import socket
import sys
import threading
import time
import warnings
from collections.abc import Sequence

import typer

from crowd_models._util.errors import InputError
from crowd_models.cli.commands import PROGRAM, app
from crowd_models.cli.wording import for_the_terminal

_SECONDS_TO_TIDY_UP = 2
_OBJECTS_PER_COLLECTION = 50_000  # by default, searching the imports for garbage takes a second


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The status is its own, 2 for bad input, or 130 after Ctrl-C."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    reported = threading.Lock()
    if argv is None:
        argv = sys.argv[1:]
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        atexit.register(gc.freeze)  # or Python searches them once more as it exits
        _exit_soon_after_ctrl_c(reported)
    program = typer.main.get_command(app)  # calling `app` would give Typer's messages and statuses
    try:
        with warnings.catch_warnings(), program.make_context(PROGRAM, list(argv)) as context:
            warnings.showwarning = _show_warning
            program.invoke(context)
    except typer.Exit as stop:
        return stop.exit_code
    except KeyboardInterrupt:
        return _interrupted(reported)
    except BrokenPipeError:  # the reader, such as head, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, typer.TyperException, OSError, MemoryError) as error:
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


def _described(error: Exception) -> str:
    if isinstance(error, typer.TyperException):
        command = getattr(getattr(error, "ctx", None), "command_path", PROGRAM)
        return f"{error.format_message().rstrip('.')}. See {command} --help."
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return f"Out of memory. {error}" if isinstance(error, MemoryError) else str(error)


def _show_warning(message: Warning | str, *details: object, **more: object) -> None:
    print("Warning:", *for_the_terminal(str(message)).split(), file=sys.stderr)
