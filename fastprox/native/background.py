"""Kernels so long that Ctrl-C must not wait for them. They run on, in a thread of their own."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

#: This many multiplications take a few tenths of a second at most.
LONG_WORK = 1e9
# Waits are timed, since Ctrl-C does not break an endless one on Windows.
_POLL_SECONDS = 0.05


class Job(threading.Thread):
    """A call that begins at once. It does not keep Python from exiting."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        super().__init__(daemon=True)
        self._call, self._done = (function, arguments), threading.Event()
        self._result: Any = None
        self._error: Exception | None = None
        self.start()

    def run(self) -> None:
        try:
            self._result = self._call[0](*self._call[1])
        except Exception as error:
            self._error = error
        self._done.set()

    def wait(self, meanwhile: Callable[[], None] = lambda: None) -> None:
        """Until the call is over. If Ctrl-C breaks this off, the call goes on."""
        while not self._done.wait(_POLL_SECONDS):
            meanwhile()

    def result(self) -> Any:
        """Wait, and give the call's result or raise its error."""
        self.wait()
        if self._error:
            raise self._error
        return self._result
