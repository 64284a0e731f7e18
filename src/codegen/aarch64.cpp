// The frame is in x0, the address in x1 and a sweep's progress in x2. Only registers that a caller saves are
// used. The encodings are those of the Arm Architecture Reference Manual.
#include <cstring>

#include "codegen/vector_code.hpp"

namespace pestle::codegen {
namespace {

using Kind = VectorOp::Kind;
using Word = std::uint32_t;

constexpr Word frame = 0;
constexpr Word address = 1;
constexpr Word progress = 2;
constexpr Word number_register = 3;
constexpr Word temporary = 4;
constexpr Word spare_vector = 31;
/// v0 to v7, and v16 to v30.
constexpr int neon_registers = 23;

// With all register fields zero. Vectors are of four 32-bit lanes.
enum Encoding : Word {
  add = 0x8b000000,
  branch_unless_zero = 0x54000001,
  cmp = 0xeb00001f,
  decrement = 0xf1000400,
  ldr = 0xf9400000,
  movk = 0xf2800000,
  movz = 0xd2800000,
  prefetch_to_l2 = 0xf9800002,
  ret = 0xd65f03c0,
  str = 0xf9000000,
  v_add = 0x4ea08400,
  v_and = 0x4e201c00,
  v_bsl = 0x6e601c00,
  v_clear_lane = 0x4e041fe0,
  v_dup = 0x4e040c00,
  v_eor = 0x6e201c00,
  v_fadd = 0x4e20d400,
  v_fcmgt = 0x6ea0e400,
  v_fdiv = 0x6e20fc00,
  v_fmla = 0x4e20cc00,
  v_fmul = 0x6e20dc00,
  v_fsqrt = 0x6ea1f800,
  v_fsub = 0x4ea0d400,
  v_ld1r = 0x4d40c800,
  v_ldr = 0x3dc00000,
  v_load_lane = 0x0ddf8000,  // And moves the address on, as storing a lane does.
  v_orr = 0x4ea01c00,
  v_rev64 = 0x4ea00800,
  v_scvtf = 0x4e21d800,
  v_shl = 0x4f205400,
  v_store_lane = 0x0d9f8000,
  v_str = 0x3d800000,
  v_swap_halves = 0x6e004000,
};

class NeonEncoder {
 public:
  explicit NeonEncoder(const VectorCode& code) {
    for (const VectorOp& op : code.ops) encode(op);
    emit(ret);
  }

  std::vector<std::byte> bytes() const {
    std::vector<std::byte> bytes(words_.size() * sizeof(Word));
    std::memcpy(bytes.data(), words_.data(), bytes.size());
    return bytes;
  }

 private:
  static Word vector(int index) { return index < 8 ? index : index + 8; }

  void emit(Word encoding, Word d = 0, Word n = 0, Word m = 0) {
    words_.push_back(encoding | d | n << 5 | m << 16);
  }

  void set(Word to, std::uint64_t value) {
    emit(movz | (value & 0xffff) << 5, to);
    for (Word part = 1; (value >>= 16) != 0; ++part) emit(movk | part << 21 | (value & 0xffff) << 5, to);
  }

  void add_number(Word to, Word from, std::int64_t value) {
    if (value == 0 && to == from) return;
    set(number_register, value);
    emit(add, to, from, number_register);
  }

  /// Loads or stores `size` bytes, at a multiple of that past `base`.
  void transfer(Word encoding, Word size, Word what, Word base, std::int64_t offset) {
    if (offset / size < 4096) return emit(encoding | static_cast<Word>(offset / size) << 10, what, base);
    add_number(number_register, base, offset);
    emit(encoding, what, number_register);
  }

  void transfer_word(Word encoding, Word what, std::int64_t index) {
    transfer(encoding, 8, what, frame, 8 * index);
  }

  void transfer_lanes(Word encoding, Word what, const VectorOp& op) {
    add_number(temporary, address, op.number + 4 * op.skipped);
    for (int lane = op.skipped; lane < op.lanes; ++lane)
      emit(encoding | lane / 2 << 30 | lane % 2 << 12, what, temporary);
  }

  void move(Word to, Word from) {
    if (to != from) emit(v_orr, to, from, from);
  }

  void compute(const VectorOp& op) {
    const Word to = vector(op.result);
    const auto in = [&](int index) { return vector(op.operands[index]); };
    switch (op.opcode) {
      case Opcode::add: return emit(v_fadd, to, in(0), in(1));
      case Opcode::subtract: return emit(v_fsub, to, in(0), in(1));
      case Opcode::multiply: return emit(v_fmul, to, in(0), in(1));
      case Opcode::divide: return emit(v_fdiv, to, in(0), in(1));
      case Opcode::fma: {
        const Word sum = to == in(0) || to == in(1) ? spare_vector : to;
        move(sum, in(2));
        emit(v_fmla, sum, in(0), in(1));
        return move(to, sum);
      }
      case Opcode::sqrt: return emit(v_fsqrt, to, in(0));
      case Opcode::select_less:
        emit(v_fcmgt, spare_vector, in(1), in(0));
        emit(v_bsl, spare_vector, in(2), in(3));
        return move(to, spare_vector);
      case Opcode::to_float: return emit(v_scvtf, to, in(0));
      case Opcode::and_bits: return emit(v_and, to, in(0), in(1));
      case Opcode::or_bits: return emit(v_orr, to, in(0), in(1));
      case Opcode::xor_bits: return emit(v_eor, to, in(0), in(1));
      case Opcode::add_bits: return emit(v_add, to, in(0), in(1));
      default: return emit(v_shl, to, in(0), static_cast<Word>(op.number));
    }
  }

  void end_loop() {
    const auto back = static_cast<Word>(loops_.back() - words_.size());
    emit(branch_unless_zero | (back & 0x7ffff) << 5);
    loops_.pop_back();
  }

  void encode(const VectorOp& op) {
    const Word to = vector(op.result);
    const Word in = op.operands.empty() ? 0 : vector(op.operands[0]);
    switch (op.kind) {
      case Kind::compute: return compute(op);
      case Kind::literal: set(number_register, op.number); return emit(v_dup, to, number_register);
      case Kind::swap_lanes: return op.number == 1 ? emit(v_rev64, to, in) : emit(v_swap_halves, to, in, in);
      case Kind::keep_lanes:
        move(to, in);
        for (int lane = 0; lane < 4; ++lane) {
          if (lane < op.skipped || lane >= op.lanes) emit(v_clear_lane | lane << 19, to);
        }
        return;
      case Kind::point:
      case Kind::point_moving:
        transfer_word(ldr, address, op.word);
        if (op.kind == Kind::point_moving) emit(add, address, address, progress);
        return add_number(address, address, op.number);
      case Kind::load:
        if (op.lanes - op.skipped == 4) return transfer(v_ldr, 16, to, address, op.number);
        emit(v_eor, to, to, to);
        return transfer_lanes(v_load_lane, to, op);
      case Kind::broadcast: return emit(v_ld1r, to, address);
      case Kind::prefetch: return transfer(prefetch_to_l2, 8, 0, address, op.number);
      case Kind::stream:  // Arm cores notice a stream of stores by themselves.
      case Kind::store:
        return op.lanes == 4 ? transfer(v_str, 16, in, address, op.number)
                             : transfer_lanes(v_store_lane, in, op);
      case Kind::spill: return transfer(v_str, 16, in, frame, op.number);
      case Kind::reload: return transfer(v_ldr, 16, to, frame, op.number);
      case Kind::set_word: set(temporary, op.number); return transfer_word(str, temporary, op.word);
      case Kind::copy_word:
        transfer_word(ldr, temporary, op.number);
        return transfer_word(str, temporary, op.word);
      case Kind::add_to_word:
        transfer_word(ldr, temporary, op.word);
        add_number(temporary, temporary, op.number);
        return transfer_word(str, temporary, op.word);
      case Kind::begin_sweep: set(progress, 0); [[fallthrough]];
      case Kind::begin_loop: return loops_.push_back(words_.size());
      case Kind::end_loop:
        transfer_word(ldr, temporary, op.word);
        emit(decrement, temporary, temporary);
        transfer_word(str, temporary, op.word);
        return end_loop();
      case Kind::end_sweep:
        add_number(progress, progress, 4 * op.lanes);
        set(number_register, op.number);
        emit(cmp, 0, progress, number_register);
        return end_loop();
    }
  }

  std::vector<Word> words_;
  std::vector<std::size_t> loops_;  // Where each open one starts.
};

}  // namespace

MachineCode encode_aarch64(VectorCode code) {
  allocate_registers(code, neon_registers);
  return {NeonEncoder(code).bytes(), code.frame_bytes};
}

}  // namespace pestle::codegen
