"""Setting the process up: signals, streams and BLAS."""

import atexit
import io
import os
import signal
import sys
from contextlib import suppress
from importlib import import_module
from threading import Timer
from types import FrameType

from bn_cli.cli.main import bn
from bn_cli.cli.messages import say

_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_RETRY_SECONDS = 0.02


def _is_importing(frame: FrameType | None) -> bool:
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    return frame is not None


def _end(number: int, frame: FrameType | None) -> None:
    """Unwinds, so that partial files and child processes go too. A second signal may not cut that short."""
    if _is_importing(frame):  # which may swallow the exception, or turn it into another
        Timer(_RETRY_SECONDS, os.kill, (os.getpid(), number)).start()
        return
    for other in _ENDING:
        signal.signal(other, signal.SIG_IGN)
    raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)


def main() -> int:
    """The exit status."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the threads are ours
    for number in _ENDING:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _end)
    if "_BN_COMPLETE" in os.environ:
        import_module("bn_cli.cli.completion")
    for name, mode, wrong_way in (("stdin", "r", os.O_WRONLY), ("stdout", "w", os.O_RDONLY)):
        if getattr(sys, name) is None:  # closed by the caller: any use of it is to fail as a bad file does
            setattr(sys, name, os.fdopen(os.open(os.devnull, wrong_way), mode))
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    status = 0
    try:
        bn(prog_name="bn")
    except SystemExit as stop:
        status = int(stop.code or 0)
    except OSError as error:  # in printing help
        say("error", f"the output: {error.strerror}")
        status = 2
    with suppress(OSError):
        sys.stdout.flush()
    atexit._run_exitfuncs()
    return status
