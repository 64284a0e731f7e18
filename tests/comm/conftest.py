import pytest

from comm.launching import mpirun
from models.cases import TEXT


@pytest.fixture(scope="session")
def score_split(score):
    """As `score`, on so many ranks."""

    def run(model, ranks, split, *flags, text=TEXT[:300], **options):
        return score(model, "--parallel", split, *flags, text=text, **{"prefix": mpirun(ranks)} | options)

    return run


@pytest.fixture(scope="session")
def nccl_flags(gpu_venv):
    """For the compiler to find NVIDIA's own nccl.h."""
    return [f"-I{folder}" for folder in gpu_venv.glob("lib/*/site-packages/nvidia/*/include")]
