#include <algorithm>
#include <array>
#include <bit>
#include <map>

#include "base/integers.hpp"
#include "blas/simd/reduce.hpp"
#include "codegen/vector_code.hpp"

namespace pestle::codegen {
namespace {

using Kind = VectorOp::Kind;

constexpr std::int64_t value_bytes = 4;
constexpr std::int64_t line_bytes = 64;
constexpr std::int64_t infinity_bits = 0x7f800000;
/// Vectors in a turn of a sweep. Each instruction is done for all of them together, so their chains overlap.
constexpr int unrolled = 4;

class Vectorizer {
 public:
  Vectorizer(const LoopProgram& program, int lanes)
      : program_(program),
        code_{.lanes = lanes},
        parts_(simd::logical_lanes / lanes),
        values_(program.terms),
        words_(first_buffer_word + program.buffers) {
    for (const Loop& loop : program.loops)
      code_.accumulators =
          std::max(code_.accumulators, parts_ * static_cast<int>(reductions_of(loop).size()));
    code_.values = code_.accumulators;
    Addresses buffers;
    for (int buffer = 0; buffer < program.buffers; ++buffer)
      buffers[{buffer, {}}] = first_buffer_word + buffer;
    add_loop(program.loops[0], buffers, 0);
    code_.frame_bytes = round_up(words_ * sizeof(std::int64_t), 64);
  }

  VectorCode take() { return std::move(code_); }

 private:
  /// A buffer and the strides of the loops so far.
  using Walk = std::pair<int, std::vector<std::int64_t>>;
  /// The word that says how far each walk has come.
  using Addresses = std::map<Walk, int>;

  static Walk walk_of(const Place& place, int depth) {
    return {place.buffer, {place.strides.begin(), place.strides.begin() + depth}};
  }

  static std::vector<const Instruction*> reductions_of(const Loop& loop) {
    std::vector<const Instruction*> found;
    for (const auto& statement : loop.body) {
      const auto* instruction = std::get_if<Instruction>(&statement);
      if (instruction != nullptr && is_reduction(instruction->opcode)) found.push_back(instruction);
    }
    return found;
  }

  void emit(VectorOp op) { code_.ops.push_back(std::move(op)); }

  int define(VectorOp op) {
    op.result = code_.values;
    emit(std::move(op));
    return code_.values++;
  }

  /// A reduction's next partial result, as an operation that has yet to be given its place.
  VectorOp combination(Opcode reduction, int a, int b) {
    if (reduction == Opcode::sum) return {.opcode = Opcode::add, .operands = {a, b}};
    const auto lesser = [&](int x, int y) {
      return define({.opcode = Opcode::select_less, .operands = {x, y, x, y}});
    };
    return {.opcode = Opcode::or_bits, .operands = {lesser(a, b), lesser(b, a)}};
  }

  int combine(Opcode reduction, int a, int b) { return define(combination(reduction, a, b)); }

  /// The lanes after the first `lanes` get the value that leaves a reduction as it is.
  int pad(Opcode reduction, int value, int lanes) {
    const auto keep = [&](int x) {
      return define({.kind = Kind::keep_lanes, .operands = {x}, .lanes = lanes});
    };
    if (reduction == Opcode::sum) return keep(value);
    const int neutral = define({.kind = Kind::literal, .number = infinity_bits});
    const auto flip = [&](int x) { return define({.opcode = Opcode::xor_bits, .operands = {x, neutral}}); };
    return flip(keep(flip(value)));
  }

  void find_walks(const Loop& loop, int depth, Addresses& found) const {
    for (const auto& statement : loop.body) {
      if (const auto* inner = std::get_if<InnerLoop>(&statement)) {
        find_walks(program_.loops[inner->index], depth, found);
      } else if (const Place& place = std::get<Instruction>(statement).place; !place.strides.empty()) {
        found.emplace(walk_of(place, depth), 0);
      }
    }
  }

  void add_loop(const Loop& loop, const Addresses& outer, int depth) {
    Addresses addresses;
    find_walks(loop, depth + 1, addresses);
    for (auto& [walk, word] : addresses) {
      word = outer.at({walk.first, {walk.second.begin(), walk.second.end() - 1}});
      if (walk.second.back() == 0) continue;
      emit({.kind = Kind::copy_word, .word = words_, .number = word});
      word = words_++;
    }
    const int counter = depth == 0 ? rows_word : words_++;
    if (depth > 0) emit({.kind = Kind::set_word, .word = counter, .number = loop.turns});
    emit({.kind = Kind::begin_loop});
    for (const auto& statement : loop.body) {
      const auto* inner = std::get_if<InnerLoop>(&statement);
      if (inner == nullptr) {
        add_uniform(std::get<Instruction>(statement), addresses, depth + 1);
      } else if (const Loop& next = program_.loops[inner->index]; next.is_sweep) {
        add_sweep(next, addresses, depth + 1);
      } else {
        add_loop(next, addresses, depth + 1);
      }
    }
    for (const auto& [walk, word] : addresses) {
      if (walk.second.back() != 0)
        emit({.kind = Kind::add_to_word, .word = word, .number = walk.second.back() * value_bytes});
    }
    emit({.kind = Kind::end_loop, .word = counter});
  }

  int compute(const Instruction& instruction, int vector) {
    VectorOp op{.kind = instruction.opcode == Opcode::literal ? Kind::literal : Kind::compute,
                .opcode = instruction.opcode,
                .number = instruction.bits};
    for (const Term operand : instruction.operands) op.operands.push_back(values_[operand][vector]);
    return define(std::move(op));
  }

  /// Outside a sweep, all lanes hold the same value.
  void add_uniform(const Instruction& instruction, const Addresses& addresses, int depth) {
    const Place& place = instruction.place;
    if (place.strides.empty()) return values_[instruction.result].fill(compute(instruction, 0));
    emit({.kind = Kind::point,
          .word = addresses.at(walk_of(place, depth)),
          .number = place.offset * value_bytes});
    if (instruction.opcode == Opcode::load)
      return values_[instruction.result].fill(define({Kind::broadcast}));
    emit({.kind = Kind::store, .operands = {values_[instruction.operands[0]][0]}, .lanes = 1});
  }

  struct Sweep {
    const Loop& loop;
    const Addresses& addresses;
    int depth;
    std::vector<const Instruction*> reductions;
  };

  /// One turn, over `span`, which is at most `unrolled` vectors.
  void add_turn(const Sweep& sweep, Range span, Kind pointing) {
    const auto vectors = static_cast<int>(ceil_div(span.size(), code_.lanes));
    int first_accumulator = 0;
    for (const auto& statement : sweep.loop.body) {
      const auto& instruction = std::get<Instruction>(statement);
      auto& results = values_[instruction.result];
      if (instruction.opcode == Opcode::literal) {
        results.fill(compute(instruction, 0));
        continue;
      }
      if (const Place& place = instruction.place; !place.strides.empty()) {
        emit({.kind = pointing,
              .word = sweep.addresses.at(walk_of(place, sweep.depth)),
              .number = (place.offset + span.begin) * value_bytes});
      }
      for (int v = 0; v < vectors; ++v) {
        const auto lanes =
            static_cast<int>(std::min<std::int64_t>(code_.lanes, span.size() - v * code_.lanes));
        results[v] = instruction.opcode == Opcode::load
                         ? add_load(instruction, span.begin, v, lanes)
                         : add_for_vector(instruction, v, lanes, first_accumulator + v % parts_);
      }
      if (is_reduction(instruction.opcode)) first_accumulator += parts_;
    }
  }

  /// The address is that of `first_turn`. Lanes that lie beyond the row are fetched one at a time.
  int add_load(const Instruction& load, std::int64_t first_turn, int vector, int lanes) {
    const std::int64_t start = first_turn + vector * code_.lanes;
    VectorOp inside{.kind = Kind::load, .lanes = lanes, .number = (start - first_turn) * value_bytes};
    std::vector<int> parts;
    for (const auto& [turn, index] : load.beyond) {
      if (turn < start || turn >= start + lanes) continue;
      const auto lane = static_cast<int>(turn - start);
      load.place.offset < 0 ? ++inside.skipped : --inside.lanes;
      VectorOp one{.kind = index ? Kind::load : Kind::keep_lanes, .lanes = lane + 1, .skipped = lane};
      if (index) one.number = (*index - lane - load.place.offset - first_turn) * value_bytes;
      if (!index) one.operands = {define({.kind = Kind::literal, .number = load.bits})};
      parts.push_back(define(std::move(one)));
    }
    int value = define(std::move(inside));
    for (const int part : parts) value = define({.opcode = Opcode::or_bits, .operands = {value, part}});
    return value;
  }

  /// The turns in which no load passes an end of its row.
  static Range regular_turns(const Loop& sweep) {
    Range turns{0, sweep.turns};
    for (const auto& statement : sweep.body) {
      const auto& instruction = std::get<Instruction>(statement);
      if (instruction.beyond.empty()) continue;
      turns = {std::max(turns.begin, -instruction.place.offset),
               std::min(turns.end, sweep.turns - instruction.place.offset)};
    }
    return turns;
  }

  int add_for_vector(const Instruction& instruction, int vector, int lanes, int accumulator) {
    const std::int64_t offset = vector * code_.lanes * value_bytes;
    if (is_prefetch(instruction.opcode)) {
      if (offset % line_bytes == 0)
        emit({.kind = Kind::prefetch, .opcode = instruction.opcode, .number = offset});
      return VectorOp::none;
    }
    const bool stores = instruction.opcode == Opcode::store || instruction.opcode == Opcode::stream;
    if (!stores && !is_reduction(instruction.opcode)) return compute(instruction, vector);
    const int value = values_[instruction.operands[0]][vector];
    if (stores) {
      emit({.kind = instruction.opcode == Opcode::store ? Kind::store : Kind::stream,
            .operands = {value},
            .lanes = lanes,
            .number = offset});
    } else {
      VectorOp next = combination(instruction.opcode, accumulator,
                                  lanes < code_.lanes ? pad(instruction.opcode, value, lanes) : value);
      next.result = accumulator;
      emit(std::move(next));
    }
    return VectorOp::none;
  }

  /// As `simd::fold_lanes`, leaving the total in every lane.
  int fold(Opcode reduction, int first_accumulator) {
    std::vector<int> parts(parts_);
    for (int i = 0; i < parts_; ++i) parts[i] = first_accumulator + i;
    for (int half = parts_ / 2; half > 0; half /= 2) {
      for (int i = 0; i < half; ++i) parts[i] = combine(reduction, parts[i], parts[i + half]);
    }
    for (int distance = code_.lanes / 2; distance > 0; distance /= 2)
      parts[0] = combine(reduction, parts[0],
                         define({.kind = Kind::swap_lanes, .operands = {parts[0]}, .number = distance}));
    return parts[0];
  }

  /// Returns the sweep's reductions over `span`. As in `simd::sum`, long ones are trees of blocks.
  std::vector<int> add_span(const Sweep& sweep, Range span) {
    if (!sweep.reductions.empty() && span.size() > simd::sum_block) {
      const auto middle =
          span.begin + static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(span.size() - 1));
      std::vector<int> totals = add_span(sweep, {span.begin, middle});
      const std::vector<int> rest = add_span(sweep, {middle, span.end});
      for (std::size_t i = 0; i < totals.size(); ++i)
        totals[i] = combine(sweep.reductions[i]->opcode, totals[i], rest[i]);
      return totals;
    }
    const auto count = static_cast<int>(sweep.reductions.size());
    for (int i = 0; i < count * parts_; ++i) {
      const bool is_sum = sweep.reductions[i / parts_]->opcode == Opcode::sum;
      emit({.kind = Kind::literal, .result = i, .number = is_sum ? 0 : infinity_bits});
    }
    const int step = unrolled * code_.lanes;
    const Range regular = regular_turns(sweep.loop);
    for (; span.begin < regular.begin; span.begin += step)
      add_turn(sweep, {span.begin, std::min(span.begin + step, span.end)}, Kind::point);
    if (const std::int64_t looped = (std::min(span.end, regular.end) - span.begin) / step * step;
        looped > step) {
      emit({.kind = Kind::begin_sweep});
      add_turn(sweep, {span.begin, span.begin + step}, Kind::point_moving);
      emit({.kind = Kind::end_sweep, .lanes = step, .number = looped * value_bytes});
      span.begin += looped;
    }
    for (; span.begin < span.end; span.begin += step)
      add_turn(sweep, {span.begin, std::min(span.begin + step, span.end)}, Kind::point);
    std::vector<int> totals(count);
    for (int i = 0; i < count; ++i) totals[i] = fold(sweep.reductions[i]->opcode, i * parts_);
    return totals;
  }

  void add_sweep(const Loop& loop, const Addresses& addresses, int depth) {
    const Sweep sweep{loop, addresses, depth, reductions_of(loop)};
    const std::vector<int> totals = add_span(sweep, {0, loop.turns});
    for (std::size_t i = 0; i < totals.size(); ++i) values_[sweep.reductions[i]->result].fill(totals[i]);
  }

  const LoopProgram& program_;
  VectorCode code_;
  int parts_;                                      // The vectors that a sum's logical lanes take.
  std::vector<std::array<int, unrolled>> values_;  // Of each term, for each vector of a turn.
  int words_;
};

}  // namespace

VectorCode vectorize(const LoopProgram& program, int lanes) { return Vectorizer(program, lanes).take(); }

}  // namespace pestle::codegen
