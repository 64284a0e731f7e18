#include "codegen/streaming.hpp"

#include <algorithm>

namespace pestle::codegen {
namespace {

/// Covers memory latency, in values.
constexpr std::int64_t least_distance = 512;

/// The sweeps that go along a whole row.
std::vector<int> row_sweeps(const LoopProgram& program) {
  std::vector<int> sweeps;
  for (const auto& statement : program.loops[0].body) {
    const auto* inner = std::get_if<InnerLoop>(&statement);
    if (inner != nullptr && program.loops[inner->index].is_sweep && program.loops[inner->index].turns > 1)
      sweeps.push_back(inner->index);
  }
  return sweeps;
}

Instruction* find_access(Loop& loop, Opcode opcode, int buffer) {
  for (auto& statement : loop.body) {
    auto* instruction = std::get_if<Instruction>(&statement);
    if (instruction != nullptr && instruction->opcode == opcode && instruction->place.buffer == buffer)
      return instruction;
  }
  return nullptr;
}

/// With several sweeps, the busiest fetches the next row, since memory would be idle while it computes.
void prefetch(LoopProgram& program, const std::vector<int>& sweeps, int buffer, Opcode how) {
  for (const int sweep : sweeps) {
    const Instruction* load = find_access(program.loops[sweep], Opcode::load, buffer);
    if (load == nullptr) continue;
    Place place = load->place;
    const int busiest =
        std::ranges::max(sweeps, {}, [&](int each) { return program.loops[each].body.size(); });
    place.offset += std::max(least_distance, sweeps.size() > 1 ? place.strides.front() : 0);
    program.append(busiest, {how, {}, 0, std::move(place)});
    return;
  }
}

}  // namespace

void add_streaming(LoopProgram& program, const Streaming& streaming) {
  const std::vector<int> sweeps = row_sweeps(program);
  // Two inputs are streams enough, and a tenth slower in quarters.
  const bool in_quarters = streaming.is_sequential && streaming.prefetched.size() == 1;
  for (const int buffer : streaming.prefetched)
    prefetch(program, sweeps, buffer, in_quarters ? Opcode::prefetch_quarters : Opcode::prefetch);
  if (!streaming.bypasses_caches || sweeps.empty()) return;
  if (Instruction* store = find_access(program.loops[sweeps.back()], Opcode::store, program.buffers - 2))
    store->opcode = Opcode::stream;
}

void finish_streaming() {
#ifdef __x86_64__
  __builtin_ia32_sfence();
#endif
}

}  // namespace pestle::codegen
