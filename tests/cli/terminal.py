"""Runs the program on a pseudo-terminal, as a person at a keyboard would."""

import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios
import time

from cli.processes import PATIENCE_SECONDS

CTRL_C, CTRL_D, UP, LEFT = "\x03", "\x04", "\x1b[A", "\x1b[D"


class Terminal:
    """A context manager. `streams` may send stdout or stderr elsewhere."""

    def __init__(self, pestle, *args, env=None, **streams):
        self.keyboard, device = pty.openpty()
        fcntl.ioctl(device, termios.TIOCSWINSZ, struct.pack("HHHH", 24, 100, 0, 0))
        self.process = subprocess.Popen(
            [pestle.binary, *map(str, args)],
            **({"stdin": device, "stdout": device, "stderr": device} | streams),
            env=pestle.environment({"TERM": "xterm", "NO_COLOR": None, **(env or {})}),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(device)
        self.unread = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.keyboard)

    def type(self, keys):
        os.write(self.keyboard, keys.encode())

    def _receive(self, deadline):
        """False once the program has closed the terminal."""
        assert time.monotonic() < deadline, self.unread[-2000:]
        if not select.select([self.keyboard], [], [], 1)[0]:
            return True
        try:
            received = os.read(self.keyboard, 1 << 16)
        except OSError:
            return False
        self.unread += received
        return bool(received)

    def expect(self, pattern):
        """What the screen receives up to the end of the next match."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (match := re.search(pattern.encode(), self.unread)):
            assert self._receive(deadline), self.unread[-2000:]
        shown, self.unread = self.unread[: match.end()], self.unread[match.end() :]
        return shown.decode().replace("\r\n", "\n")

    def prompt(self):
        """What is shown before the chat next asks for a message."""
        return self.expect(r"\x1b\[\?2004h> ")

    def say(self, keys):
        self.type(keys + "\r")
        return self.prompt()

    def finish(self, status=0):
        """The rest of the screen, once the program has ended with `status`."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self._receive(deadline):
            pass
        assert self.process.wait(PATIENCE_SECONDS) == status, self.unread[-2000:]
        return self.unread.decode().replace("\r\n", "\n")
