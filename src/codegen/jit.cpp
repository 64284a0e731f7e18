#include "codegen/jit.hpp"

#include <sys/mman.h>

#include <cstring>

#include "base/integers.hpp"
#include "codegen/vector_code.hpp"

namespace pestle::codegen {
namespace {

/// Well within the reach of AArch64's conditional branches. Only sums of a million values come near it.
constexpr std::size_t max_code_bytes = 512 << 10;

static_assert(rows_word == 0 && first_buffer_word == 1, "as Function fills them");

MachineCode encode(const LoopProgram& program, [[maybe_unused]] Isa isa) {
#ifdef __aarch64__
  return encode_aarch64(vectorize(program, 4));
#else
  return encode_x86(vectorize(program, isa == Isa::avx512 ? 16 : 8));
#endif
}

}  // namespace

std::unique_ptr<Function> Function::generate(const LoopProgram& program, Isa isa) {
  if (isa == Isa::portable) return nullptr;
  const auto [bytes, frame_bytes] = encode(program, isa);
  if (bytes.size() > max_code_bytes) return nullptr;
  std::unique_ptr<Function> function(new Function);
  void* const code =
      ::mmap(nullptr, bytes.size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (code == MAP_FAILED) return nullptr;
  function->code_ = code;
  function->code_bytes_ = bytes.size();
  function->frame_bytes_ = round_up(frame_bytes, 64);
  function->scratch_values_ = program.scratch_values;
  function->buffers_ = program.buffers;
  std::memcpy(code, bytes.data(), bytes.size());
  // It is never writable and executable at once.
  if (::mprotect(code, bytes.size(), PROT_READ | PROT_EXEC) != 0) return nullptr;
  __builtin___clear_cache(static_cast<char*>(code), static_cast<char*>(code) + bytes.size());
  return function;
}

Function::~Function() {
  if (code_ != nullptr) ::munmap(code_, code_bytes_);
}

}  // namespace pestle::codegen
