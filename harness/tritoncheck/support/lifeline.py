"""Stops a run when the command that started it has died, however it died."""

import os
import signal
import threading

VARIABLE = "TRITONCHECK_LIFELINE"  # if it is set, standard input is a pipe that only that command keeps open


def follow() -> None:
    if os.environ.pop(VARIABLE, None):
        threading.Thread(target=_stop_when_cut, args=[os.dup(0)], daemon=True).start()


def _stop_when_cut(pipe: int) -> None:
    os.read(pipe, 1)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
