#include "comm/mpi.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

#include "base/shared_library.hpp"
#include "base/stopwatch.hpp"

namespace pestle::comm {
namespace {

/// MPI counts in an int.
constexpr std::size_t max_message_bytes = 1 << 30;
/// Every transport sends this much at once. A longer message needs further calls from its sender, which after
/// an order may be waiting for a GPU instead.
constexpr std::size_t max_order_bytes = 3584;
/// Within a step, a rank that has a core to itself is seldom waited for any longer.
constexpr double spin_seconds = 20e-6;
/// Long enough to span the sampling between two steps.
constexpr double awake_seconds = 4e-3;
/// After that, sleeping delays a message by at most this share of the wait so far.
constexpr double oversleep_share = 1.0 / 32;
constexpr double longest_sleep_seconds = 4e-3;

template <class Byte, class Start>
void in_pieces(Tag tag, std::span<Byte> bytes, const Start& start) {
  const std::size_t most = tag == Tag::orders ? max_order_bytes : max_message_bytes;
  for (std::size_t done = 0; done < bytes.size(); done += most)
    start(&bytes[done], static_cast<int>(std::min(most, bytes.size() - done)));
}

}  // namespace

Mpi::Mpi() {
  // Its components look for its symbols in the global scope.
  const std::optional<SharedLibrary> library = SharedLibrary::find({"libmpi.so.40"}, RTLD_GLOBAL);
  if (!library)
    fail("Open MPI is needed, and libmpi.so.40 cannot be loaded; on Debian or Ubuntu, install openmpi-bin");
#define PESTLE_FIND_MPI(name, symbol, parameters) name##_ = (*library)[#symbol];
  PESTLE_MPI_CALLS(PESTLE_FIND_MPI)
  world_ = (*library)[mpi_world].address;
  byte_ = (*library)[mpi_byte].address;
  int provided = 0;
  if (init_(nullptr, nullptr, mpi_serialized, &provided) != 0 || provided < mpi_serialized)
    fail("Open MPI cannot start with support for threads");
  get_rank_(world_, &rank_);
  get_size_(world_, &size_);
}

void Mpi::send(Tag tag, int peer, std::span<const std::byte> bytes, Requests& requests) {
  const std::scoped_lock lock(mutex_);
  in_pieces(tag, bytes, [&](const std::byte* data, int count) {
    start_send_(data, count, byte_, peer, static_cast<int>(tag), world_, &requests.emplace_back());
  });
}

void Mpi::receive(Tag tag, int peer, std::span<std::byte> bytes, Requests& requests) {
  const std::scoped_lock lock(mutex_);
  in_pieces(tag, bytes, [&](std::byte* data, int count) {
    start_receive_(data, count, byte_, peer, static_cast<int>(tag), world_, &requests.emplace_back());
  });
}

bool Mpi::test(Requests& requests) {
  if (requests.empty()) return true;
  int are_done = 0;
  const std::scoped_lock lock(mutex_);
  test_all_(static_cast<int>(requests.size()), requests.data(), &are_done, nullptr);
  if (are_done != 0) requests.clear();
  return are_done != 0;
}

void Mpi::wait(Requests& requests) {
  const Stopwatch waiting;
  // A test that fails moves the messages on, so it takes a second one to see that they have arrived.
  for (int tests = 1; !test(requests); ++tests) {
    if (tests % 4 != 0) continue;
    if (const double seconds = waiting.seconds(); seconds > awake_seconds) {
      std::this_thread::sleep_for(
          std::chrono::duration<double>(std::min(seconds * oversleep_share, longest_sleep_seconds)));
    } else if (seconds > spin_seconds) {
      std::this_thread::yield();
    }
  }
}

void Mpi::finalize() {
  const std::scoped_lock lock(mutex_);
  finalize_();
}

}  // namespace pestle::comm
