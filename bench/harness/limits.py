"""What the hardware allows."""

from collections.abc import Callable
from functools import partial

from harness.programs import LIKWID_KERNELS, likwid_gb_s
from harness.session import Session
from harness.timing import Entrant, alternate


def likwid(session: Session, working_set_bytes: Callable[[], int]) -> Entrant:
    def gb_s(kernel: str) -> float:
        return likwid_gb_s(kernel, working_set_bytes(), session.threads)

    settings = {kernel: partial(gb_s, kernel) for kernel in LIKWID_KERNELS}
    return Entrant("likwid-bench", settings, trial_name="likwid-bench", warms_itself=True)


def read_limit(session: Session, working_set_bytes: int, own_probe_gb_s: float) -> float:
    """In GB/s: the higher of Pestle's probe and likwid-bench."""
    result = alternate([likwid(session, lambda: working_set_bytes)], 1, trials=session.trials)[0]
    return max([own_probe_gb_s, *result.samples])
