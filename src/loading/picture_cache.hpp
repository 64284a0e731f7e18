// The rows of the pictures that a model has seen lately.
#pragma once

#include <algorithm>
#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "engine/disk/sha256.hpp"

namespace pestle {

using PictureRows = std::shared_ptr<const std::vector<float>>;

/// Any thread may use it. What was used longest ago goes first, and the latest stays whatever its size.
class PictureCache {
 public:
  static constexpr std::size_t most_bytes = std::size_t{256} << 20;
  static constexpr std::size_t most_pictures = 1024;

  /// Null if it has none.
  PictureRows find(const engine::Digest& key) {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find(entries_, key, &Entry::first);
    if (found == entries_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found);
    return found->second;
  }

  void add(const engine::Digest& key, PictureRows rows) {
    const std::scoped_lock lock(mutex_);
    values_ += rows->size();
    entries_.emplace_front(key, std::move(rows));
    while (entries_.size() > 1 && (values_ * sizeof(float) > most_bytes || entries_.size() > most_pictures)) {
      values_ -= entries_.back().second->size();
      entries_.pop_back();
    }
  }

 private:
  using Entry = std::pair<engine::Digest, PictureRows>;

  std::mutex mutex_;
  std::list<Entry> entries_;  ///< The latest first.
  std::size_t values_ = 0;
};

}  // namespace pestle
