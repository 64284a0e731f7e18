// Messages between the ranks, through Open MPI.
#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

#include "comm/api.hpp"

namespace pestle::comm {

/// Messages with one tag arrive in order.
enum class Tag : std::uint8_t { values, orders, watch };

/// Messages that are under way. Their bytes must be left alone until they are done.
using Requests = std::vector<Handle>;

/// A process can have only one, and only once. Any thread may use it. On an error, Open MPI ends the job.
class Mpi {
 public:
  /// Waits for all ranks. Throws if Open MPI is not installed.
  Mpi();

  int rank() const { return rank_; }
  int size() const { return size_; }

  void send(Tag tag, int peer, std::span<const std::byte> bytes, Requests& requests);
  /// The message must have this very size.
  void receive(Tag tag, int peer, std::span<std::byte> bytes, Requests& requests);
  /// Whether all are done, and then it clears them.
  bool test(Requests& requests);
  /// Open MPI's own waits spin for as long as they last; this one soon sleeps.
  void wait(Requests& requests);

  /// Waits for all ranks.
  void finalize();

 private:
#define PESTLE_DECLARE(name, symbol, parameters) \
  int(*name##_) parameters = nullptr;  // NOLINT(bugprone-macro-parentheses)
  PESTLE_MPI_CALLS(PESTLE_DECLARE)
#undef PESTLE_DECLARE

  std::mutex mutex_;
  Handle world_ = nullptr;
  Handle byte_ = nullptr;
  int rank_ = 0;
  int size_ = 1;
};

}  // namespace pestle::comm
