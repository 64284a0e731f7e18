#include "gpu/region_code.hpp"

#include <map>
#include <set>

namespace pestle::gpu {
namespace {

constexpr RegionOp op_of(ir::Op op) {
  return static_cast<RegionOp>(static_cast<int>(op) - static_cast<int>(ir::Op::add));
}
static_assert(op_of(ir::Op::activate) == RegionOp::activate && op_of(ir::Op::head_sum) == RegionOp::head_sum);

class Assembler {
 public:
  explicit Assembler(const codegen::SweptRegion& region) : region_(region) {}

  RegionCode code() && {
    for (const codegen::Sweep& sweep : region_.sweeps()) add(sweep);
    return std::move(code_);
  }

 private:
  /// The lowest, since those are in LDS.
  int take_slot(int value) {
    return slots_[value] = free_.empty() ? code_.slots++ : free_.extract(free_.begin()).value();
  }

  std::span<const int> operands_of(int value) const {
    if (region_.is_input(value) || !is_elementwise(region_.step(value).op)) return {};
    return region_.step(value).operands;
  }

  /// With no result yet.
  RegionInstruction instruction_for(int value) const {
    if (region_.is_input(value)) return {RegionOp::load, 0, value, 0, region_.columns(value)};
    const ir::RegionStep& step = region_.step(value);
    if (step.op == ir::Op::head_sum)
      return {RegionOp::head_sum, 0, region_.first_head(value), static_cast<int>(step.head_size),
              step.columns};
    return {op_of(step.op), 0, slots_.at(step.operands.front()),
            step.op == ir::Op::activate ? static_cast<int>(step.activation) : slots_.at(step.operands.back()),
            step.columns};
  }

  void add(const codegen::Sweep& sweep) {
    // Of the sweep's own values. The rows' sums keep their slots.
    std::map<int, int> last_users;
    for (const int value : sweep.values) {
      last_users[value] = -1;
      for (const int operand : operands_of(value)) {
        if (last_users.contains(operand)) last_users[operand] = value;
      }
    }
    RegionSweep made{.op = RegionOp::store,
                     .first_instruction = static_cast<int>(code_.instructions.size()),
                     .columns = sweep.columns};
    for (const int value : sweep.values) {
      RegionInstruction& instruction = code_.instructions.emplace_back(instruction_for(value));
      for (const int operand : operands_of(value)) {
        if (const auto last = last_users.find(operand); last != last_users.end() && last->second == value)
          free_.insert(slots_.at(operand));
      }
      instruction.result = take_slot(value);
    }
    made.end_instruction = static_cast<int>(code_.instructions.size());
    made.operand = slots_.at(sweep.operand);
    if (last_users.contains(sweep.operand)) free_.insert(made.operand);
    if (sweep.result >= 0) {
      const ir::RegionStep& step = region_.step(sweep.result);
      made.op = op_of(step.op);
      made.result = step.op == ir::Op::head_sum ? region_.first_head(sweep.result) : take_slot(sweep.result);
      made.head_size = static_cast<int>(step.head_size);
    }
    code_.sweeps.push_back(made);
  }

  const codegen::SweptRegion& region_;
  RegionCode code_;
  std::map<int, int> slots_;
  std::set<int> free_;
};

}  // namespace

RegionCode assemble(const codegen::SweptRegion& region) { return Assembler(region).code(); }

}  // namespace pestle::gpu
