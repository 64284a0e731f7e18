// The loop IR: what a fused operation does to each value, with its shapes fixed. It knows no target.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace pestle::codegen {

/// A 32-bit value, by the number of the instruction that defines it.
using Term = int;

/// Each is one IEEE or integer operation, so every target gets the same bits.
enum class Opcode : std::uint8_t {
  literal,
  load,
  store,
  stream,    ///< A store that need not pass through the caches.
  prefetch,  ///< Its place need not exist.
  /// Passing through one aligned block of 64 KiB fetches the four quarters of the next side by side, since
  /// a core needs several streams to draw all the bandwidth that it can get.
  prefetch_quarters,
  add,
  subtract,
  multiply,
  divide,
  fma,
  sqrt,
  select_less,  ///< Of a, b, x and y: a < b ? x : y.
  to_float,
  and_bits,
  or_bits,
  xor_bits,
  add_bits,
  shift_left,
  /// Of its operand over the whole sweep, in the order of blas/simd/reduce.hpp. It is known after the sweep.
  sum,
  /// The same for `simd::minimum`, in any order.
  least,
};

constexpr bool is_prefetch(Opcode opcode) {
  return opcode == Opcode::prefetch || opcode == Opcode::prefetch_quarters;
}
constexpr bool is_reduction(Opcode opcode) { return opcode >= Opcode::sum; }

/// A buffer's value number `offset` plus, for each enclosing loop from the outermost, its turn times its
/// stride.
struct Place {
  int buffer = 0;
  std::int64_t offset = 0;
  std::vector<std::int64_t> strides;
};

struct Instruction {
  Opcode opcode = Opcode::literal;
  std::vector<Term> operands;
  std::uint32_t bits = 0;  ///< A literal, or how far to shift.
  Place place;
  Term result = 0;
  /// For a shifted load: the turns whose place is beyond the row, and the index in it that each reads
  /// instead. With none, it gets `bits`.
  std::map<std::int64_t, std::optional<std::int64_t>> beyond;
};

struct InnerLoop {
  int index = 0;
};

struct Loop {
  std::int64_t turns = 0;
  /// A sweep holds no loop, its places have a last stride of 1, and its turns may run side by side.
  bool is_sweep = false;
  std::vector<std::variant<Instruction, InnerLoop>> body;
};

/// No sweep has more, so that their partial results fit in registers.
inline constexpr int max_reductions_per_sweep = 4;

/// An instruction can use the terms that were defined before it in its own loop, or in one around it.
struct LoopProgram {
  /// The first is the outermost. It goes over rows, whose number is given when it runs.
  std::vector<Loop> loops{1};
  int terms = 0;
  /// The inputs, the output, and last `scratch_values` of working memory.
  int buffers = 0;
  std::int64_t scratch_values = 0;

  Term append(int loop, Instruction instruction);
};

/// One instruction a line, indented by its loops.
std::string print(const LoopProgram& program);

}  // namespace pestle::codegen
