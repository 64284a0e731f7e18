#include "codegen/loops.hpp"

#include <fmt/core.h>

#include <array>
#include <bit>

namespace pestle::codegen {
namespace {

std::string describe(const Place& place) {
  std::string index = place.offset == 0 ? "" : std::to_string(place.offset);
  for (std::size_t depth = 0; depth < place.strides.size(); ++depth) {
    if (place.strides[depth] == 0) continue;
    index += index.empty() ? "" : " + ";
    index += place.strides[depth] == 1 ? "" : fmt::format("{} ", place.strides[depth]);
    index += fmt::format("i{}", depth);
  }
  return fmt::format("b{}[{}]", place.buffer, index.empty() ? "0" : index);
}

std::string describe(const Instruction& instruction) {
  constexpr std::array names{
      "literal",     "load",     "store",    "stream",  "prefetch", "prefetch_quarters",
      "add",         "subtract", "multiply", "divide",  "fma",      "sqrt",
      "select_less", "to_float", "and_bits", "or_bits", "xor_bits", "add_bits",
      "shift_left",  "sum",      "least"};
  static_assert(names.size() == static_cast<std::size_t>(Opcode::least) + 1);
  const auto& [opcode, operands, bits, place, result, beyond] = instruction;
  if (opcode == Opcode::literal) return fmt::format("t{} = {}", result, std::bit_cast<float>(bits));
  if (opcode == Opcode::load) {
    std::string text = fmt::format("t{} = {}", result, describe(place));
    for (const auto& [turn, index] : beyond)
      text += fmt::format(
          "; at {}, {}", turn,
          index ? fmt::format("column {}", *index) : fmt::format("{}", std::bit_cast<float>(bits)));
    return text;
  }
  if (opcode == Opcode::store) return fmt::format("{} = t{}", describe(place), operands[0]);
  if (opcode == Opcode::stream) return fmt::format("{} = t{}, past the caches", describe(place), operands[0]);
  if (is_prefetch(opcode))
    return fmt::format("{} {}", names.at(static_cast<std::size_t>(opcode)), describe(place));
  std::string text = fmt::format("t{} = {}", result, names.at(static_cast<std::size_t>(opcode)));
  for (const Term operand : operands) text += fmt::format(" t{}", operand);
  return opcode == Opcode::shift_left ? fmt::format("{} {}", text, bits) : text;
}

void print_loop(const LoopProgram& program, int index, int depth, std::string& text) {
  const Loop& loop = program.loops[index];
  text += fmt::format("{:{}}for i{} < {}:\n", "", 2 * depth, depth,
                      index == 0 ? "rows" : std::to_string(loop.turns));
  for (const auto& statement : loop.body) {
    if (const auto* inner = std::get_if<InnerLoop>(&statement)) {
      print_loop(program, inner->index, depth + 1, text);
    } else {
      text += fmt::format("{:{}}{}\n", "", 2 * depth + 2, describe(std::get<Instruction>(statement)));
    }
  }
}

}  // namespace

Term LoopProgram::append(int loop, Instruction instruction) {
  instruction.result = terms;
  loops[loop].body.emplace_back(std::move(instruction));
  return terms++;
}

std::string print(const LoopProgram& program) {
  std::string text;
  print_loop(program, 0, 0, text);
  return text;
}

}  // namespace pestle::codegen
