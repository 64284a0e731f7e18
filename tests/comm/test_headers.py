"""Pestle declares the calls of Open MPI and NCCL itself. Their own headers must agree."""

import subprocess

import pytest

from support.headers import compiler_errors

pytestmark = pytest.mark.release_only

OURS = '#include "comm/api.hpp"\nusing namespace pestle::comm;\n'


def test_open_mpi():
    checks = """
    #define CALL(name, symbol, parameters) CHECK(int, symbol, parameters)
    PESTLE_MPI_CALLS(CALL)
    static_assert(mpi_serialized == MPI_THREAD_SERIALIZED);
    static_assert(MPI_SUCCESS == 0 && MPI_STATUSES_IGNORE == nullptr);
    #define SPELL(words) #words
    constexpr auto absent = std::string_view::npos;
    #define NAMES(macro, name) static_assert(std::string_view(SPELL(macro)).find(name) != absent);
    NAMES(MPI_COMM_WORLD, mpi_world) NAMES(MPI_BYTE, mpi_byte)
    """
    flags = subprocess.run(
        ["mpicc", "--showme:compile"], capture_output=True, text=True, check=True
    ).stdout.split()
    assert compiler_errors("#include <mpi.h>\n#include <string_view>\n", OURS + checks, *flags) == ""


def test_nccl(nccl_flags):
    checks = """
    #define CALL(name, symbol, Result, parameters) CHECK(Result, symbol, parameters)
    PESTLE_NCCL_CALLS(CALL)
    static_assert(nccl_success == ncclSuccess && nccl_invalid_usage == ncclInvalidUsage);
    static_assert(nccl_float == ncclFloat32 && nccl_sum == ncclSum);
    """
    assert compiler_errors("#include <nccl.h>\n", OURS + checks, *nccl_flags) == ""
