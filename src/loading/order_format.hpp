// An order from rank 0, as numbers: its kind, the model that it is for, and then lists, each after its
// length.
#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <utility>
#include <vector>

#include "ir/signature.hpp"

namespace pestle {

enum class OrderKind : std::uint8_t { load, copy_frames, run, run_draft, stop };

/// What a step's order holds. The inputs that a model does not have are empty.
void for_each_list(auto& batch, const auto& action) {
  for (const ir::InputDeclaration& input : ir::input_declarations) action(batch.*input.list);
  action(batch.features);
  action(batch.segments);
  action(batch.page_table);
}

class OrderWriter {
 public:
  OrderWriter& begin(OrderKind kind, int model = 0) {
    numbers_.assign({static_cast<std::int32_t>(kind), model});
    return *this;
  }

  void add_number(std::int64_t number) { numbers_.push_back(static_cast<std::int32_t>(number)); }

  void add_list(const auto& items) {
    add_number(std::ssize(items));
    const std::span<const std::byte> bytes = std::as_bytes(std::span(items));
    const std::size_t start = numbers_.size();
    numbers_.resize(start + bytes.size() / sizeof(std::int32_t));
    if (!bytes.empty()) std::memcpy(&numbers_[start], bytes.data(), bytes.size());
  }

  std::span<const std::int32_t> numbers() const { return numbers_; }

 private:
  std::vector<std::int32_t> numbers_;
};

class OrderReader {
 public:
  explicit OrderReader(std::span<const std::int32_t> numbers)
      : kind(static_cast<OrderKind>(numbers[0])), model(numbers[1]), rest_(numbers.subspan(2)) {}

  std::int32_t read_number() { return std::exchange(rest_, rest_.subspan(1)).front(); }

  template <class T>
  void read_list(std::vector<T>& items) {
    items.resize(read_number());
    const std::span<std::byte> bytes = std::as_writable_bytes(std::span(items));
    if (!bytes.empty()) std::memcpy(bytes.data(), rest_.data(), bytes.size());
    rest_ = rest_.subspan(bytes.size() / sizeof(std::int32_t));
  }

  const OrderKind kind;
  const int model;

 private:
  std::span<const std::int32_t> rest_;
};

}  // namespace pestle
