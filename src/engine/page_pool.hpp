#pragma once

#include <cstdint>
#include <vector>

namespace pestle::engine {

/// Hands out page numbers. Freed pages go first, so memory is committed only for the most ever in use.
class PagePool {
 public:
  explicit PagePool(std::int64_t pages) : pages_(pages) { freed_.reserve(pages); }

  std::int64_t available() const { return pages_ - touched_ + std::ssize(freed_); }

  /// Takes or returns pages at the end of `table` until it has `size`.
  void resize(std::vector<std::int32_t>& table, std::int64_t size) {
    for (; std::ssize(table) > size; table.pop_back()) freed_.push_back(table.back());
    for (; std::ssize(table) < size && !freed_.empty(); freed_.pop_back()) table.push_back(freed_.back());
    while (std::ssize(table) < size) table.push_back(touched_++);
  }

 private:
  std::int64_t pages_;
  std::int32_t touched_ = 0;
  std::vector<std::int32_t> freed_;
};

}  // namespace pestle::engine
