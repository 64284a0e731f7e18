// Puts a region's steps in as few sweeps as its sums allow. A value that is the same all along a row or a
// head is computed once, outside them.
#include "codegen/lower_region.hpp"

#include <algorithm>
#include <bit>

#include "codegen/formulas.hpp"

namespace pestle::codegen {
namespace {

using ir::Op;

constexpr int row_loop = 0;
constexpr int no_loop = -1;

void shift_along_row(const ir::Shift& shift, Instruction& load) {
  const std::int64_t offset = load.place.offset = shift.offsets.back();
  const std::int64_t first = offset < 0 ? 0 : shift.sizes.back() - offset;
  for (std::int64_t turn = first; turn < first + std::abs(offset); ++turn)
    load.beyond.emplace(turn, shift.source(shift.sizes.size() - 1, turn));
  load.bits = std::bit_cast<std::uint32_t>(shift.fill);
}

/// A row of `columns`, as groups of `group` that are each swept in turn.
struct Nest {
  std::int64_t columns = 0;
  std::int64_t group = 0;
  int loop = row_loop;  ///< Over the groups, if there are several.
};

/// What is known of one of the region's inputs or steps.
struct Slot {
  std::int64_t columns = 0;
  std::optional<Place> memory;  ///< With the stride of rows alone.
  Term term = 0;
  int loop = no_loop;  ///< Where `term` can be used.
  Nest nest;
  int reduced_in = no_loop;  ///< The sweep that must end first.
};

class Lowering {
 public:
  Lowering(const device::Region& region, const device::Operand& out) : region_(region) {
    for (const device::Operand& input : region.inputs)
      slots_.push_back({input.columns, Place{program_.buffers++, 0, {input.stride}}});
    const Place result{program_.buffers, 0, {out.stride}};
    program_.buffers += 2;
    for (const ir::RegionStep& step : region.steps) slots_.push_back({step.columns});
    for (int slot = inputs(); slot < std::ssize(slots_); ++slot) add_step(slot);
    write_result(static_cast<int>(slots_.size()) - 1, result);
  }

  LoopProgram take() { return std::move(program_); }

 private:
  int inputs() const { return static_cast<int>(region_.inputs.size()); }
  const ir::RegionStep& step_of(int slot) const { return region_.steps[slot - inputs()]; }
  bool is_uniform(int slot) const { return slots_[slot].columns == 1 || slots_[slot].loop == row_loop; }

  /// The columns that a step goes over. The group is 0 if any will do.
  Nest shape_of(const ir::RegionStep& step) const {
    const std::int64_t first = slots_[step.operands.front()].columns;
    const std::int64_t last = slots_[step.operands.back()].columns;
    if (step.op == Op::row_sum || step.op == Op::row_max) return {first, first};
    if (step.op == Op::head_sum) return {first, step.head_size};
    return {step.columns, last > 1 && last < first ? last : 0};
  }

  /// The group that the next steps will want, so that they can join.
  std::int64_t likely_group(int slot, std::int64_t columns) const {
    for (; slot < std::ssize(slots_); ++slot) {
      const Nest shape = shape_of(step_of(slot));
      if (shape.columns == columns && shape.group != 0) return shape.group;
    }
    return columns;
  }

  int add_loop(std::int64_t turns, bool is_sweep) {
    program_.loops.push_back({turns, is_sweep});
    return static_cast<int>(program_.loops.size()) - 1;
  }

  // A loop joins the one around it only as it ends, so whatever is added there meanwhile runs before it.
  void end_sweep() {
    if (sweep_ != no_loop) program_.loops[nest_.loop].body.emplace_back(InnerLoop{sweep_});
    sweep_ = no_loop;
    reductions_ = 0;
  }

  void end_nest() {
    end_sweep();
    if (nest_.loop != row_loop) program_.loops[row_loop].body.emplace_back(InnerLoop{nest_.loop});
    nest_ = {};
  }

  void enter_nest(Nest shape, int next_slot) {
    if (shape.columns == nest_.columns && (shape.group == 0 || shape.group == nest_.group)) return;
    end_nest();
    if (shape.group == 0) shape.group = likely_group(next_slot, shape.columns);
    if (shape.group < shape.columns) shape.loop = add_loop(shape.columns / shape.group, false);
    nest_ = shape;
  }

  int open_sweep() {
    if (sweep_ == no_loop) sweep_ = add_loop(nest_.group, true);
    return sweep_;
  }

  void await(int slot) {
    if (sweep_ != no_loop && slots_[slot].reduced_in == sweep_) end_sweep();
  }

  /// A value that is shorter than the nest's row repeats in each group.
  static Place in_sweep(Place place, std::int64_t columns, const Nest& nest) {
    if (nest.loop != row_loop) place.strides.push_back(columns == nest.columns ? nest.group : 0);
    place.strides.push_back(1);
    return place;
  }

  /// Has a loop that has ended leave its values in the scratch row.
  void keep(Slot& slot) {
    slot.memory = Place{program_.buffers - 1, program_.scratch_values, {0}};
    program_.scratch_values += round_up(slot.columns, 16);
    int sweep = slot.loop;
    if (!program_.loops[sweep].is_sweep) {
      sweep = add_loop(slot.nest.group, true);
      program_.loops[slot.loop].body.emplace_back(InnerLoop{sweep});
    }
    program_.append(sweep, {Opcode::store, {slot.term}, 0, in_sweep(*slot.memory, slot.columns, slot.nest)});
  }

  /// Doing one quick operation again costs less than a store and a load.
  bool is_worth_repeating(int slot) const {
    const ir::RegionStep& step = step_of(slot);
    return (step.op == Op::add || step.op == Op::subtract || step.op == Op::multiply) &&
           shape_of(step).group == 0 &&
           std::ranges::all_of(step.operands, [&](int each) { return each < inputs() || is_uniform(each); });
  }

  Term value_of(int index) {
    Slot& slot = slots_[index];
    if (slot.loop != no_loop && (slot.loop == row_loop || slot.loop == nest_.loop || slot.loop == sweep_))
      return slot.term;
    if (slot.columns == 1)
      return define(slot, row_loop, program_.append(row_loop, {Opcode::load, {}, 0, *slot.memory}));
    if (!slot.memory && is_worth_repeating(index)) return compute(index, open_sweep());
    if (!slot.memory) keep(slot);
    const int sweep = open_sweep();
    Instruction load{Opcode::load, {}, 0, in_sweep(*slot.memory, slot.columns, nest_)};
    if (const auto shift = region_.shifts.find(index); shift != region_.shifts.end())
      shift_along_row(shift->second, load);
    return define(slot, sweep, program_.append(sweep, std::move(load)));
  }

  Term define(Slot& slot, int loop, Term term) const {
    slot.loop = loop;
    slot.nest = nest_;
    return slot.term = term;
  }

  /// As in a softmax.
  bool is_below_own_maximum(int slot) const {
    if (slot < inputs() || step_of(slot).op != Op::subtract) return false;
    const std::vector<int>& operands = step_of(slot).operands;
    return operands[1] >= inputs() && step_of(operands[1]).op == Op::row_max &&
           step_of(operands[1]).operands[0] == operands[0];
  }

  Term compute(int slot, int loop) {
    const ir::RegionStep& step = step_of(slot);
    std::vector<Term> operands;
    operands.reserve(step.operands.size());
    for (const int operand : step.operands) operands.push_back(value_of(operand));
    if (step.op == Op::exp && is_below_own_maximum(step.operands[0]))
      return define(slots_[slot], loop, append_falling_exp(program_, loop, operands[0]));
    return define(slots_[slot], loop, append_step(program_, loop, step, operands));
  }

  void add_reduction(int slot) {
    if (reductions_ == max_reductions_per_sweep) end_sweep();
    const Term operand = value_of(step_of(slot).operands[0]);
    slots_[slot].reduced_in = open_sweep();
    ++reductions_;
    if (step_of(slot).op != Op::row_max) {
      define(slots_[slot], nest_.loop, program_.append(sweep_, {Opcode::sum, {operand}}));
      return;
    }
    const Term least = program_.append(sweep_, {Opcode::least, {append_negation(program_, sweep_, operand)}});
    end_sweep();
    define(slots_[slot], row_loop, append_negation(program_, row_loop, least));
  }

  void add_step(int slot) {
    const ir::RegionStep& step = step_of(slot);
    for (const int operand : step.operands) await(operand);
    if (!is_along_rows(step.op) &&
        std::ranges::all_of(step.operands, [&](int each) { return is_uniform(each); })) {
      compute(slot, row_loop);
      return;
    }
    enter_nest(shape_of(step), slot);
    if (is_along_rows(step.op)) return add_reduction(slot);
    const auto is_same_in_group = [&](int each) {
      return is_uniform(each) || slots_[each].loop == nest_.loop;
    };
    compute(slot, std::ranges::all_of(step.operands, is_same_in_group) ? nest_.loop : open_sweep());
  }

  void write_result(int slot, const Place& result) {
    await(slot);
    const std::int64_t columns = slots_[slot].columns;
    enter_nest({columns}, slot + 1);
    const Term value = value_of(slot);
    program_.append(open_sweep(), {Opcode::store, {value}, 0, in_sweep(result, columns, nest_)});
    end_nest();
  }

  const device::Region& region_;
  LoopProgram program_;
  std::vector<Slot> slots_;
  Nest nest_;
  int sweep_ = no_loop;
  int reductions_ = 0;  // In the open sweep.
};

}  // namespace

std::optional<LoopProgram> lower_region(const device::Region& region, const device::Operand& out) {
  const auto needs_doubles = [](const ir::RegionStep& step) {
    return step.op == Op::sin || step.op == Op::cos;
  };
  if (std::ranges::any_of(region.steps, needs_doubles)) return std::nullopt;
  return Lowering(region, out).take();
}

}  // namespace pestle::codegen
