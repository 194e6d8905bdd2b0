"""Prevents a process from blocking on its terminal, pipe or log file."""

import os
import sys
import threading
from contextlib import suppress

FLUSH_TIMEOUT_S = 1.0
"""How long an exiting process waits for a stalled reader."""


class OutputRelay:
    """Replaces standard output and standard error with non-blocking pipes.

    A thread forwards each pipe, and only that thread blocks when Ctrl-S stops the terminal. Once a
    pipe is full, further output is dropped. The file descriptors are replaced because ROS's logger
    and the middleware write from C.
    """

    def __init__(self) -> None:
        self._original_fds: dict[int, int] = {}
        self._threads = []
        for descriptor in (1, 2):
            self._original_fds[descriptor] = original_fd = os.dup(descriptor)
            read_fd, write_fd = os.pipe()
            os.set_blocking(write_fd, False)
            os.dup2(write_fd, descriptor)
            os.close(write_fd)
            self._threads.append(
                threading.Thread(target=_forward_output, args=(read_fd, original_fd), daemon=True)
            )
            self._threads[-1].start()

    @property
    def stderr(self) -> int:
        """The original standard error, for a stack dump, which cannot depend on any thread."""
        return self._original_fds[2]

    def close(self) -> None:
        """Flush the remaining output."""
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError):
                stream.flush()
        with open(os.devnull, "wb") as null:  # noqa: PTH123
            for descriptor in self._original_fds:
                os.dup2(null.fileno(), descriptor)
        for thread in self._threads:
            thread.join(FLUSH_TIMEOUT_S)


def _forward_output(source: int, destination: int) -> None:
    while data := os.read(source, 2**16):
        with suppress(OSError):  # The reader has exited, or its disk is full.
            while data:
                data = data[os.write(destination, data) :]
