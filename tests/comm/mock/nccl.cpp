// NCCL for emulated GPUs, written against the real header. A message is a file in PESTLE_MOCK_FOLDER.
#include <nccl.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <string>
#include <vector>

extern "C" int cuStreamSynchronize(cudaStream_t stream);

struct ncclComm {
  std::string prefix;
  int rank;
  int size;
  std::map<std::tuple<int, int, bool>, int> messages;

  std::string next_file(int from, int to, bool is_sent) {
    return prefix + std::to_string(from) + '-' + std::to_string(to) + '-' +
           std::to_string(messages[{from, to, is_sent}]++);
  }
};

namespace {

bool is_in_group = false;
std::vector<std::function<void()>> waiting;

}  // namespace

const char* ncclGetErrorString(ncclResult_t) { return "the mock refuses that"; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  (std::to_string(::getpid()) + '.' + std::to_string(std::rand()) + '.')
      .copy(id->internal, sizeof id->internal);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int size, ncclUniqueId id, int rank) {
  if (const char* status = std::getenv("PESTLE_MOCK_STATUS"))
    return static_cast<ncclResult_t>(std::atoi(status));
  *comm = new ncclComm{std::getenv("PESTLE_MOCK_FOLDER") + std::string("/") + id.internal, rank, size};
  return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* error) {
  *error = comm->rank == 1 && std::getenv("PESTLE_MOCK_LINK_FAILS") ? ncclRemoteError : ncclSuccess;
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() { return is_in_group = true, ncclSuccess; }

ncclResult_t ncclGroupEnd() {
  for (const auto& receive : waiting) receive();
  waiting.clear();
  return is_in_group = false, ncclSuccess;
}

ncclResult_t ncclSend(const void* from, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  if (type != ncclFloat32 || cuStreamSynchronize(stream) != 0) return ncclInvalidArgument;
  const std::string file = comm->next_file(comm->rank, peer, true);
  std::ofstream(file + "~").write(static_cast<const char*>(from), 4 * count);
  std::filesystem::rename(file + "~", file);
  return ncclSuccess;
}

ncclResult_t ncclRecv(void* to, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  if (type != ncclFloat32 || cuStreamSynchronize(stream) != 0) return ncclInvalidArgument;
  waiting.emplace_back([=, file = comm->next_file(peer, comm->rank, false)] {
    while (!std::filesystem::exists(file)) ::usleep(100);
    if (std::filesystem::file_size(file) != 4 * count) std::abort();
    std::ifstream(file).read(static_cast<char*>(to), 4 * count);
  });
  return is_in_group ? ncclSuccess : ncclGroupEnd();
}

ncclResult_t ncclAllGather(const void* own, void* all, size_t count, ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t stream) {
  for (int peer = 0; peer < comm->size; ++peer) {
    if (const ncclResult_t status = ncclSend(own, count, type, peer, comm, stream)) return status;
  }
  for (int peer = 0; peer < comm->size; ++peer)
    ncclRecv(static_cast<float*>(all) + peer * count, count, type, peer, comm, stream);
  return ncclSuccess;
}

/// As in a ring, the order of a sum depends on its place in the message.
ncclResult_t ncclAllReduce(const void* own, void* sum, size_t count, ncclDataType_t type,
                           ncclRedOp_t operation, ncclComm_t comm, cudaStream_t stream) {
  std::vector<float> all(comm->size * count);
  if (operation != ncclSum || ncclAllGather(own, all.data(), count, type, comm, stream))
    return ncclInvalidArgument;
  for (size_t i = 0; i < count; ++i) {
    float total = -0.0F;
    for (int turn = 0; turn < comm->size; ++turn)
      total += all[(i * comm->size / count + turn) % comm->size * count + i];
    static_cast<float*>(sum)[i] = total;
  }
  return ncclSuccess;
}

ncclResult_t ncclBroadcast(const void* from, void* to, size_t count, ncclDataType_t type, int root,
                           ncclComm_t comm, cudaStream_t stream) {
  for (int peer = 0; comm->rank == root && peer < comm->size; ++peer)
    ncclSend(from, count, type, peer, comm, stream);
  return ncclRecv(to, count, type, root, comm, stream);
}
