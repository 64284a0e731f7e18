// Reads and checks a list of files on a thread of its own, a bounded way ahead of whoever takes them.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <filesystem>
#include <mutex>
#include <stop_token>
#include <thread>
#include <vector>

#include "engine/disk/part_file.hpp"

namespace pestle::engine {

class PartReader {
 public:
  struct Order {
    std::filesystem::path path;
    std::int64_t part_bytes = 0;
  };

  /// It stops after the first file that is not sound.
  PartReader(std::vector<Order> orders, std::int64_t bytes_ahead);

  /// Those that have been read since the last call, in order.
  std::vector<PartFile> take();
  /// Until there is one to take, or for that long.
  void wait(std::chrono::milliseconds longest);

 private:
  void run(const std::stop_token& stop);

  std::vector<Order> orders_;
  std::int64_t bytes_ahead_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::vector<PartFile> ready_;
  std::int64_t ready_bytes_ = 0;
  std::jthread thread_;
};

}  // namespace pestle::engine
