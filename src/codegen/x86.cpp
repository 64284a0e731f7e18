// The frame is in rdi, the address in rsi and a sweep's progress in rcx. Only registers that a caller saves
// are used.
#include <xbyak/xbyak.h>

#include <map>

#include "codegen/vector_code.hpp"

namespace pestle::codegen {
namespace {

using Kind = VectorOp::Kind;

/// No operation takes more, with its literal.
constexpr std::size_t max_op_bytes = 80;
constexpr std::uint8_t less_than = 0x11;

class Encoder : Xbyak::CodeGenerator {
 public:
  /// Number 15 is kept for masks and for parts of vectors.
  static int registers(int lanes) { return lanes == 16 ? 31 : 15; }

  /// Given a buffer, Xbyak leaves the protection of memory alone.
  Encoder(const VectorCode& code, std::vector<std::byte>& out)
      : CodeGenerator(out.size(), out.data()), lanes_(code.lanes) {
    for (const VectorOp& op : code.ops) encode(op);
    vzeroupper();
    ret();
    while (getSize() % 4 != 0) int3();
    for (auto& [bits, label] : literals_) {
      L(label);
      dd(bits);
    }
    for (auto& [lanes, label] : masks_) {
      L(label);
      for (int lane = 0; lane < 8; ++lane) dd((lanes >> lane & 1) != 0 ? UINT32_MAX : 0);
    }
  }

  using CodeGenerator::getSize;

 private:
  bool is_wide() const { return lanes_ == 16; }
  Xbyak::Ymm vector(int index) const {
    return Xbyak::Ymm(index < 15 ? index : index + 1, is_wide() ? Xbyak::Operand::ZMM : Xbyak::Operand::YMM,
                      32 * lanes_);
  }
  Xbyak::Address frame_word(std::int64_t index) const { return qword[rdi + 8 * index]; }

  void add_number(const Xbyak::Operand& target, std::int64_t number) {
    if (number == 0) return;
    if (number == static_cast<std::int32_t>(number)) return add(target, static_cast<std::uint32_t>(number));
    mov(rax, number);
    add(target, rax);
  }

  /// In k1 or ymm15.
  void mask_lanes(const VectorOp& op) {
    const int chosen = (1 << op.lanes) - (1 << op.skipped);
    if (!is_wide()) return vmovups(ymm15, ptr[rip + masks_[chosen]]);
    mov(eax, chosen);
    kmovw(k1, eax);
  }

  void load(const Xbyak::Ymm& to, const VectorOp& op) {
    const Xbyak::Address from = ptr[rsi + op.number];
    if (op.lanes - op.skipped == lanes_) return vmovups(to, from);
    mask_lanes(op);
    is_wide() ? vmovups(to | k1 | T_z, from) : vmaskmovps(to, ymm15, from);
  }

  void store(const Xbyak::Ymm& from, const VectorOp& op) {
    const Xbyak::Address to = ptr[rsi + op.number];
    if (op.lanes == lanes_) return vmovups(to, from);
    mask_lanes(op);
    is_wide() ? vmovups(to | k1, from) : vmaskmovps(to, ymm15, from);
  }

  /// In parts of 16 bytes, which is all the alignment that malloc gives. The processor joins them into lines.
  void stream(std::int64_t offset, const Xbyak::Ymm& from, int lanes) {
    for (int part = 0; part < lanes / 4; ++part) {
      const auto index = static_cast<std::uint8_t>(part);
      is_wide() ? vextractf32x4(xmm15, from, index) : vextractf128(xmm15, from, index);
      vmovntps(ptr[rsi + offset + 16 * part], xmm15);
    }
  }

  void prefetch(const VectorOp& op) {
    constexpr std::uint32_t block = 64 << 10;
    if (op.opcode == Opcode::prefetch) return prefetcht1(ptr[rsi + op.number]);
    // Every other line asks for each line twice, which is the least that keeps the streams full.
    if (op.number % 128 != 0) return;
    lea(rdx, ptr[rsi + op.number]);
    static_assert(block == 1 << 16, "dx is the place within a block");
    movzx(eax, dx);
    sub(rdx, rax);
    shr(eax, 2);
    for (std::uint32_t quarter = 0; quarter < 4; ++quarter)
      prefetcht1(ptr[rdx + rax + block + quarter * block / 4]);
  }

  void swap_lanes(const Xbyak::Ymm& to, const Xbyak::Ymm& from, std::int64_t distance) {
    if (distance <= 2) return vpermilps(to, from, distance == 1 ? 0xb1 : 0x4e);
    is_wide() ? vshuff32x4(to, from, from, distance == 4 ? 0xb1 : 0x4e) : vperm2f128(to, from, from, 1);
  }

  void multiply_add(const Xbyak::Ymm& to, const Xbyak::Ymm& a, const Xbyak::Ymm& b, const Xbyak::Ymm& c) {
    if (to == a || to == b) return vfmadd213ps(to, to == a ? b : a, c);
    if (to != c) vmovaps(to, c);
    vfmadd231ps(to, a, b);
  }

  void select_less(const Xbyak::Ymm& to, const Xbyak::Ymm& a, const Xbyak::Ymm& b, const Xbyak::Ymm& x,
                   const Xbyak::Ymm& y) {
    // Both give their last operand on a tie or a NaN.
    if (x == a && y == b) return vminps(to, a, b);
    if (x == b && y == a) return vmaxps(to, b, a);
    is_wide() ? vcmpps(k1, a, b, less_than) : vcmpps(ymm15, a, b, less_than);
    is_wide() ? vblendmps(to | k1, y, x) : vblendvps(to, y, x, ymm15);
  }

  void compute(const VectorOp& op) {
    const Xbyak::Ymm to = vector(op.result);
    const auto in = [&](int index) { return vector(op.operands[index]); };
    switch (op.opcode) {
      case Opcode::add: return vaddps(to, in(0), in(1));
      case Opcode::subtract: return vsubps(to, in(0), in(1));
      case Opcode::multiply: return vmulps(to, in(0), in(1));
      case Opcode::divide: return vdivps(to, in(0), in(1));
      case Opcode::fma: return multiply_add(to, in(0), in(1), in(2));
      case Opcode::sqrt: return vsqrtps(to, in(0));
      case Opcode::select_less: return select_less(to, in(0), in(1), in(2), in(3));
      case Opcode::to_float: return vcvtdq2ps(to, in(0));
      case Opcode::and_bits: return is_wide() ? vpandd(to, in(0), in(1)) : vpand(to, in(0), in(1));
      case Opcode::or_bits: return is_wide() ? vpord(to, in(0), in(1)) : vpor(to, in(0), in(1));
      case Opcode::xor_bits: return is_wide() ? vpxord(to, in(0), in(1)) : vpxor(to, in(0), in(1));
      case Opcode::add_bits: return vpaddd(to, in(0), in(1));
      default: return vpslld(to, in(0), static_cast<std::uint8_t>(op.number));
    }
  }

  void begin_loop() { L(loops_.emplace_back()); }

  void end_loop() {
    jnz(loops_.back());
    loops_.pop_back();
  }

  void encode(const VectorOp& op) {
    const auto to = [&] { return vector(op.result); };
    const auto in = [&] { return vector(op.operands[0]); };
    switch (op.kind) {
      case Kind::compute: return compute(op);
      case Kind::literal:
        return vbroadcastss(to(), ptr[rip + literals_[static_cast<std::uint32_t>(op.number)]]);
      case Kind::swap_lanes: return swap_lanes(to(), in(), op.number);
      case Kind::keep_lanes:
        mask_lanes(op);
        return is_wide() ? vmovaps(to() | k1 | T_z, in()) : vpand(to(), in(), ymm15);
      case Kind::point:
      case Kind::point_moving:
        mov(rsi, frame_word(op.word));
        if (op.kind == Kind::point_moving) add(rsi, rcx);
        return add_number(rsi, op.number);
      case Kind::load: return load(to(), op);
      case Kind::broadcast: return vbroadcastss(to(), ptr[rsi]);
      case Kind::store: return store(in(), op);
      case Kind::stream: return stream(op.number, in(), op.lanes);
      case Kind::prefetch: return prefetch(op);
      case Kind::spill: return vmovups(ptr[rdi + op.number], in());
      case Kind::reload: return vmovups(to(), ptr[rdi + op.number]);
      case Kind::set_word:
      case Kind::copy_word:
        op.kind == Kind::set_word ? mov(rax, op.number) : mov(rax, frame_word(op.number));
        return mov(frame_word(op.word), rax);
      case Kind::add_to_word: return add_number(frame_word(op.word), op.number);
      case Kind::begin_sweep: xor_(ecx, ecx); [[fallthrough]];
      case Kind::begin_loop: return begin_loop();
      case Kind::end_loop: dec(frame_word(op.word)); return end_loop();
      case Kind::end_sweep:
        add(rcx, 4 * op.lanes);
        mov(rax, op.number);
        cmp(rcx, rax);
        return end_loop();
    }
  }

  int lanes_;
  std::map<std::uint32_t, Xbyak::Label> literals_;
  std::map<int, Xbyak::Label> masks_;
  std::vector<Xbyak::Label> loops_;
};

}  // namespace

MachineCode encode_x86(VectorCode code) {
  allocate_registers(code, Encoder::registers(code.lanes));
  std::vector<std::byte> bytes((code.ops.size() + 2) * max_op_bytes);
  bytes.resize(Encoder(code, bytes).getSize());
  return {std::move(bytes), code.frame_bytes};
}

}  // namespace pestle::codegen
