// Allocates registers one straight block at a time. A value that another block needs goes through the frame,
// and when registers run out, the one that is needed latest gives way.
#include <algorithm>
#include <limits>
#include <optional>
#include <utility>

#include "codegen/vector_code.hpp"

namespace pestle::codegen {
namespace {

using Kind = VectorOp::Kind;

constexpr int none = VectorOp::none;
constexpr std::size_t never = std::numeric_limits<std::size_t>::max();

struct Value {
  std::vector<std::size_t> uses;  ///< The operations that have yet to read it, last first.
  std::optional<std::int64_t> literal;
  std::optional<std::int64_t> frame_offset;
  int held_in = none;
};

class Allocator {
 public:
  Allocator(VectorCode& code, int registers)
      : code_(code),
        ops_(std::move(code.ops)),
        values_(code.values),
        holders_(registers, none),
        block_ends_(ops_.size()) {
    code_.ops.clear();
    for (std::size_t at = ops_.size(), end = at; at-- > 0;) {
      if (ops_[at].ends_block()) end = at;
      block_ends_[at] = end;
      for (const int operand : ops_[at].operands) values_[operand].uses.push_back(at);
    }
  }

  void run() {
    for (now_ = 0; now_ < ops_.size(); ++now_) {
      VectorOp& op = ops_[now_];
      if (op.kind == Kind::literal && !is_accumulator(op.result)) {
        values_[op.result].literal = op.number;
        continue;
      }
      const int result = op.result;
      const std::vector<int> operands = op.operands;
      for (int& operand : op.operands) operand = fetch(operand);
      for (const int operand : operands) note_use(operand);
      if (result != none) op.result = is_accumulator(result) ? result : hold(result);
      code_.ops.push_back(op);
      if (result != none && !is_accumulator(result)) settle(result);
    }
  }

 private:
  bool is_accumulator(int value) const { return value < code_.accumulators; }

  std::size_t next_use(int value) const {
    const std::vector<std::size_t>& uses = values_[value].uses;
    return uses.empty() || uses.back() > block_ends_[now_] ? never : uses.back();
  }

  void release(int value) {
    if (values_[value].held_in != none) holders_[std::exchange(values_[value].held_in, none)] = none;
  }

  void save(int index) {
    Value& value = values_[index];
    if (value.literal || value.frame_offset) return;
    value.frame_offset = code_.frame_bytes;
    code_.frame_bytes += code_.lanes * sizeof(float);
    code_.ops.push_back({.kind = Kind::spill, .operands = {value.held_in}, .number = *value.frame_offset});
  }

  int hold(int value) {
    const auto chosen =
        std::ranges::max_element(holders_.begin() + code_.accumulators, holders_.end(), {},
                                 [&](int held) { return held == none ? never : next_use(held); });
    if (*chosen != none) {
      save(*chosen);
      release(*chosen);
    }
    *chosen = value;
    return values_[value].held_in = static_cast<int>(chosen - holders_.begin());
  }

  int fetch(int index) {
    if (is_accumulator(index)) return index;
    const Value& value = values_[index];
    if (value.held_in != none) return value.held_in;
    const int held_in = hold(index);
    code_.ops.push_back({.kind = value.literal ? Kind::literal : Kind::reload,
                         .result = held_in,
                         .number = value.literal ? *value.literal : *value.frame_offset});
    return held_in;
  }

  /// No register outlasts its value's last use in a block, so every block starts with all of them free.
  void note_use(int value) {
    values_[value].uses.pop_back();
    if (next_use(value) == never) release(value);
  }

  void settle(int value) {
    const std::vector<std::size_t>& uses = values_[value].uses;
    if (!uses.empty() && uses.front() > block_ends_[now_]) save(value);
    if (next_use(value) == never) release(value);
  }

  VectorCode& code_;
  std::vector<VectorOp> ops_;
  std::vector<Value> values_;
  std::vector<int> holders_;             // The value in each register.
  std::vector<std::size_t> block_ends_;  // For each operation.
  std::size_t now_ = 0;
};

}  // namespace

void allocate_registers(VectorCode& code, int registers) { Allocator(code, registers).run(); }

}  // namespace pestle::codegen
