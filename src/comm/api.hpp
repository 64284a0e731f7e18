// The calls of Open MPI, NCCL and RCCL that Pestle makes, declared here so that building needs none of them.
// tests/comm/test_headers.py checks them against the real headers.
#pragma once

#include <cstddef>

namespace pestle::comm {

/// A communicator, a type, a request or a stream.
using Handle = void*;

// X(name, symbol, parameters). Each returns a status.
#define PESTLE_MPI_CALLS(X)                                                       \
  X(init, MPI_Init_thread, (int*, char***, int, int*))                            \
  X(finalize, MPI_Finalize, ())                                                   \
  X(get_rank, MPI_Comm_rank, (Handle, int*))                                      \
  X(get_size, MPI_Comm_size, (Handle, int*))                                      \
  X(start_send, MPI_Isend, (const void*, int, Handle, int, int, Handle, Handle*)) \
  X(start_receive, MPI_Irecv, (void*, int, Handle, int, int, Handle, Handle*))    \
  X(test_all, MPI_Testall, (int, Handle*, int*, void*))

// In Open MPI, a predefined handle is the address of an object.
inline constexpr const char* mpi_world = "ompi_mpi_comm_world";
inline constexpr const char* mpi_byte = "ompi_mpi_byte";
/// Any thread may call, one at a time.
inline constexpr int mpi_serialized = 2;

struct NcclId {
  char bytes[128];
};

// X(name, symbol, result, parameters). RCCL has the same.
#define PESTLE_NCCL_CALLS(X)                                                                     \
  X(make_id, ncclGetUniqueId, int, (NcclId*))                                                    \
  X(join, ncclCommInitRank, int, (Handle*, int, NcclId, int))                                    \
  X(error_text, ncclGetErrorString, const char*, (int))                                          \
  X(get_late_error, ncclCommGetAsyncError, int, (Handle, int*))                                  \
  X(start_group, ncclGroupStart, int, ())                                                        \
  X(end_group, ncclGroupEnd, int, ())                                                            \
  X(send, ncclSend, int, (const void*, std::size_t, int, int, Handle, Handle))                   \
  X(receive, ncclRecv, int, (void*, std::size_t, int, int, Handle, Handle))                      \
  X(all_reduce, ncclAllReduce, int, (const void*, void*, std::size_t, int, int, Handle, Handle)) \
  X(all_gather, ncclAllGather, int, (const void*, void*, std::size_t, int, Handle, Handle))      \
  X(broadcast, ncclBroadcast, int, (const void*, void*, std::size_t, int, int, Handle, Handle))

inline constexpr int nccl_success = 0;
inline constexpr int nccl_invalid_usage = 5;
inline constexpr int nccl_float = 7;
inline constexpr int nccl_sum = 0;

}  // namespace pestle::comm
