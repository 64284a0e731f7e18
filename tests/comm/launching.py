"""Starting ranks, and finding them again."""

from pathlib import Path

# Open MPI spends most of a short job looking for fabrics and accelerators.
QUICK_START = ["OMPI_MCA_pml=ob1", "HWLOC_PLUGINS_PATH="]
LAUNCHER = [
    "env",
    "LSAN_OPTIONS=detect_leaks=0",  # It leaves memory behind in components that it has unloaded.
    *QUICK_START,
    "mpirun",
    "--allow-run-as-root",
    "--oversubscribe",
    "--bind-to",
    "none",
    "--timeout",
    "120",
]


def mpirun(ranks, *options):
    return [*LAUNCHER, *options, "-n", str(ranks)]


def rank_processes(launcher):
    """The process ids of the ranks that this `mpirun` started on its own host."""
    children = Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children").read_text().split()
    return sorted(map(int, children), key=lambda pid: int(variable_of(pid, "OMPI_COMM_WORLD_RANK")))


def variable_of(pid, name):
    entries = Path(f"/proc/{pid}/environ").read_bytes().decode(errors="replace").split("\0")
    return dict(entry.split("=", 1) for entry in entries if entry)[name]
