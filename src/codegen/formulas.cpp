// Runs the kernels' own formulas on a number type that writes down what is done to it.
#include "codegen/formulas.hpp"

#include <bit>

#include "blas/simd/math.hpp"

namespace pestle::codegen {
namespace {

/// A term of a loop, or a literal that is in none yet.
struct Traced {
  Traced() = default;
  Traced(float literal) : bits(std::bit_cast<std::uint32_t>(literal)) {}
  Traced(LoopProgram* owner, int index, Term known) : program(owner), loop(index), term(known) {}

  LoopProgram* program = nullptr;
  int loop = 0;
  Term term = 0;
  std::uint32_t bits = 0;
};

struct TracedBits {
  Traced value;
};

Traced record(Opcode opcode, std::initializer_list<Traced> operands, std::uint32_t bits = 0) {
  Traced result;
  for (const Traced& operand : operands) {
    if (operand.program != nullptr) result = operand;
  }
  Instruction instruction{.opcode = opcode, .bits = bits};
  for (const Traced& operand : operands) {
    instruction.operands.push_back(operand.program != nullptr
                                       ? operand.term
                                       : result.program->append(result.loop, {.bits = operand.bits}));
  }
  result.term = result.program->append(result.loop, std::move(instruction));
  return result;
}

Traced with_bits(std::uint32_t bits) { return std::bit_cast<float>(bits); }

Traced operator+(Traced a, Traced b) { return record(Opcode::add, {a, b}); }
Traced operator-(Traced a, Traced b) { return record(Opcode::subtract, {a, b}); }
Traced operator*(Traced a, Traced b) { return record(Opcode::multiply, {a, b}); }
Traced operator/(Traced a, Traced b) { return record(Opcode::divide, {a, b}); }
Traced operator-(Traced x) { return record(Opcode::xor_bits, {x, with_bits(0x80000000U)}); }
Traced abs(Traced x) { return record(Opcode::and_bits, {x, with_bits(0x7fffffffU)}); }
Traced fma(Traced a, Traced b, Traced c) { return record(Opcode::fma, {a, b, c}); }
Traced select_less(Traced a, Traced b, Traced x, Traced y) {
  return record(Opcode::select_less, {a, b, x, y});
}
Traced max(Traced a, Traced b) { return select_less(a, b, b, a); }
Traced min(Traced a, Traced b) { return select_less(b, a, b, a); }
Traced computed_here(Traced x) { return x; }

TracedBits to_bits(Traced x) { return {x}; }
Traced from_bits(TracedBits bits) { return bits.value; }
TracedBits operator+(TracedBits a, std::uint32_t b) {
  return {record(Opcode::add_bits, {a.value, with_bits(b)})};
}
TracedBits operator&(TracedBits a, std::uint32_t b) {
  return {record(Opcode::and_bits, {a.value, with_bits(b)})};
}
TracedBits operator|(TracedBits a, TracedBits b) { return {record(Opcode::or_bits, {a.value, b.value})}; }
Traced integers_to_floats(TracedBits bits) { return record(Opcode::to_float, {bits.value}); }
TracedBits operator<<(TracedBits a, std::uint32_t count) {
  return {record(Opcode::shift_left, {a.value}, count)};
}

Traced apply(const ir::RegionStep& step, Traced a, Traced b) {
  using ir::Op;
  switch (step.op) {
    case Op::add: return a + b;
    case Op::subtract: return a - b;
    case Op::multiply: return a * b;
    case Op::divide: return a / b;
    case Op::maximum: return simd::maximum(a, b);
    case Op::minimum: return simd::minimum(a, b);
    case Op::abs: return abs(a);
    case Op::sqrt: return record(Opcode::sqrt, {a});
    case Op::exp: return simd::unbounded_exp(a);
    case Op::log: return simd::log(a);
    case Op::activate: return simd::activate(step.activation, a);
    default: return integers_to_floats(to_bits(a));
  }
}

}  // namespace

Term append_step(LoopProgram& program, int loop, const ir::RegionStep& step, std::span<const Term> operands) {
  return apply(step, {&program, loop, operands.front()}, {&program, loop, operands.back()}).term;
}

Term append_falling_exp(LoopProgram& program, int loop, Term x) {
  return simd::exp(Traced(&program, loop, x)).term;
}

Term append_negation(LoopProgram& program, int loop, Term x) { return (-Traced(&program, loop, x)).term; }

}  // namespace pestle::codegen
