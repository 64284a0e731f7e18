// Loops as a flat list of vector operations, which an encoder turns into machine code one by one.
//
// The code's one argument is a frame: 64-bit words for the number of rows, the address of each buffer, and
// the loops' own addresses and counters, and after those the vectors that registers cannot hold.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "codegen/loops.hpp"

namespace pestle::codegen {

inline constexpr int rows_word = 0;
inline constexpr int first_buffer_word = 1;

struct VectorOp {
  enum class Kind : std::uint8_t {
    compute,       ///< `opcode`, from `add` to `shift_left`; the latter by `number`.
    literal,       ///< Every lane gets the bits of `number`.
    swap_lanes,    ///< Lane i gets lane i xor `number`.
    keep_lanes,    ///< Only the lanes from `skipped` up to `lanes` are kept; the others become zero.
    point,         ///< The address is now `word` plus `number` bytes.
    point_moving,  ///< The same, plus the sweep's progress.
    load,          ///< Those lanes of the vector at `number` bytes past the address.
    broadcast,     ///< Every lane gets the value at the address.
    store,         ///< The first `lanes`, to `number` bytes past the address.
    stream,        ///< The same, in whole groups of four.
    prefetch,      ///< As `opcode` says, for the line at `number` bytes past the address.
    spill,         ///< To `number` bytes into the frame.
    reload,
    set_word,     ///< To `number`.
    copy_word,    ///< From word `number`.
    add_to_word,  ///< `number`.
    begin_loop,
    end_loop,  ///< Takes one from `word`, and goes round again unless that leaves zero.
    begin_sweep,
    end_sweep,  ///< Advances by `lanes` values, and goes round again unless that makes `number` bytes.
  };
  static constexpr int none = -1;

  Kind kind = Kind::compute;
  Opcode opcode = Opcode::add;
  int result = none;
  std::vector<int> operands;
  int word = 0;
  int lanes = 0;
  int skipped = 0;
  std::int64_t number = 0;

  bool ends_block() const { return kind >= Kind::begin_loop; }
};

struct VectorCode {
  int lanes = 0;
  std::vector<VectorOp> ops;
  /// Results and operands count values, until `allocate_registers` makes them registers.
  int values = 0;
  /// The first values hold partial sums. Each has a register to itself, and they alone are written more than
  /// once.
  int accumulators = 0;
  std::int64_t frame_bytes = 0;
};

/// `lanes` is 4, 8 or 16.
VectorCode vectorize(const LoopProgram& program, int lanes);

/// A result may get the register of one of its operands.
void allocate_registers(VectorCode& code, int registers);

struct MachineCode {
  std::vector<std::byte> bytes;  ///< They run at any address.
  std::int64_t frame_bytes = 0;
};

/// With 8 lanes it needs AVX2 and FMA, and with 16 AVX-512.
MachineCode encode_x86(VectorCode code);
/// Of 4 lanes.
MachineCode encode_aarch64(VectorCode code);

}  // namespace pestle::codegen
