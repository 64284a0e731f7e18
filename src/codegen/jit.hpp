// From loops to a function that this process can call.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "base/isa.hpp"
#include "codegen/loops.hpp"

namespace pestle::codegen {

class Function {
 public:
  /// Null for the portable instruction set, for code of over 512 KiB, and where the system denies executable
  /// memory.
  static std::unique_ptr<Function> generate(const LoopProgram& program, Isa isa);

  Function(const Function&) = delete;
  Function& operator=(const Function&) = delete;
  ~Function();

  std::int64_t workspace_bytes() const { return frame_bytes_ + scratch_values_ * sizeof(float); }

  /// Runs one row or more. `buffer(i)` is where the first has its input i, and then its output. `workspace`
  /// is the thread's own, and starts on a cache line.
  template <class Buffer>
#ifdef __clang__
  // That check reads a signature from just before the code, where nothing is mapped.
  [[clang::no_sanitize("function")]]
#endif
  void operator()(std::int64_t rows, const Buffer& buffer, void* workspace) const {
    auto* const words = static_cast<std::intptr_t*>(workspace);
    words[0] = rows;
    for (int i = 0; i + 1 < buffers_; ++i) words[1 + i] = reinterpret_cast<std::intptr_t>(buffer(i));
    words[buffers_] = reinterpret_cast<std::intptr_t>(workspace) + frame_bytes_;
    reinterpret_cast<void (*)(void*)>(code_)(workspace);
  }

 private:
  Function() = default;

  void* code_ = nullptr;
  std::size_t code_bytes_ = 0;
  std::int64_t frame_bytes_ = 0;
  std::int64_t scratch_values_ = 0;
  int buffers_ = 0;
};

}  // namespace pestle::codegen
