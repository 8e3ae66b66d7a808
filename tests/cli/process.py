"""A command in a process of its own, for what needs a terminal or a signal."""

import os
import re
import select
import subprocess
import sys
from contextlib import contextmanager

import pytest

pty = pytest.importorskip("pty")

_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\r")


class Process:
    def __init__(self, child, fd):
        self.child = child
        self.raw = b""
        self._fd = fd
        self._read_to = 0

    @property
    def text(self):
        return _ESCAPES.sub("", self.raw.decode(errors="ignore"))

    def expect(self, pattern):
        """Wait for the pattern, after where the last one was found."""
        while not (found := re.compile(pattern).search(self.text, self._read_to)):
            assert self._read(), f"{pattern!r} never came:\n{self.text}"
        self._read_to = found.end()
        return found

    def answer(self, prompt, keys):
        self.expect(prompt)
        os.write(self._fd, keys.encode())

    def finish(self):
        while self._read():
            pass
        assert "Traceback" not in self.text, self.text
        return self.child.wait(30)

    def _read(self):
        if not select.select([self._fd], [], [], 60)[0]:
            return False
        try:
            data = os.read(self._fd, 65536)
        except OSError:  # How Linux says that a terminal's other end has closed.
            return False
        self.raw += data
        return bool(data)


@contextmanager
def spawned(*words, terminal=False):
    ours, theirs = pty.openpty() if terminal else os.pipe()
    child = subprocess.Popen(
        [sys.executable, "-m", "surefoot", *map(str, words)],
        stdin=theirs if terminal else subprocess.DEVNULL,
        stdout=theirs,
        stderr=theirs,
        env=os.environ | {"TERM": "xterm", "COLUMNS": "120", "LINES": "40", "PYTHONUTF8": "1"},
    )
    os.close(theirs)
    try:
        yield Process(child, ours)
    finally:
        child.kill()
        child.wait()
        os.close(ours)
