"""Lets a test that is marked `alone` wait for the other workers of pytest-xdist, and hold them back."""

import fcntl
from contextlib import contextmanager


@contextmanager
def turn(folder, is_alone):
    with open(folder / "queue.lock", "w") as queue, open(folder / "machine.lock", "w") as machine:
        # Without the queue, tests that overlap one another could keep it waiting to the end.
        fcntl.flock(queue, fcntl.LOCK_EX)
        fcntl.flock(machine, fcntl.LOCK_EX if is_alone else fcntl.LOCK_SH)
        fcntl.flock(queue, fcntl.LOCK_UN)
        try:
            yield
        finally:
            fcntl.flock(machine, fcntl.LOCK_UN)  # A forked child may still have it open.
