#include "engine/disk/part_reader.hpp"

#include <utility>

namespace pestle::engine {

PartReader::PartReader(std::vector<Order> orders, std::int64_t bytes_ahead)
    : orders_(std::move(orders)),
      bytes_ahead_(bytes_ahead),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void PartReader::run(const std::stop_token& stop) {
  for (const auto& [path, part_bytes] : orders_) {
    PartFile file = PartFile::read(path, part_bytes);
    const bool is_sound = file.state == PartFile::State::sound;
    std::unique_lock lock(mutex_);
    ready_.push_back(std::move(file));
    ready_bytes_ += part_bytes;
    changed_.notify_all();
    if (!is_sound) return;
    changed_.wait(lock, stop, [this] { return ready_bytes_ < bytes_ahead_; });
    if (stop.stop_requested()) return;
  }
}

std::vector<PartFile> PartReader::take() {
  const std::scoped_lock lock(mutex_);
  ready_bytes_ = 0;
  changed_.notify_all();
  return std::exchange(ready_, {});
}

void PartReader::wait(std::chrono::milliseconds longest) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, longest, [this] { return !ready_.empty(); });
}

}  // namespace pestle::engine
