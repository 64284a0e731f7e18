#pragma once

#include <memory>
#include <span>

#include "base/isa.hpp"
#include "codegen/jit.hpp"
#include "codegen/streaming.hpp"
#include "device/kernel.hpp"

namespace pestle::cpu {

/// A region's steps on rows of fixed widths: generated code where there can be some, and else a step at a
/// time, with the same bits.
class RowFunction {
 public:
  /// Of each operand, only the stride and the columns matter. Only generated code shifts, and only along
  /// rows.
  RowFunction(device::Region region, const device::Operand& out, codegen::Streaming streaming, Isa isa,
              bool jit);

  bool does(const device::Region& region, const device::Operand& out,
            const codegen::Streaming& streaming) const;
  bool is_generated() const { return code_ != nullptr; }
  std::int64_t widest_step() const { return widest_step_; }
  std::int64_t workspace_bytes() const;

  /// `buffers` are where the first row has each input, and then its output.
  void operator()(std::int64_t rows, std::span<float* const> buffers, float* workspace) const {
    if (!code_) return run_steps(rows, buffers, workspace);
    (*code_)(rows, [&](int index) { return buffers[index]; }, workspace);
  }

 private:
  void run_steps(std::int64_t rows, std::span<float* const> buffers, float* workspace) const;

  device::Region region_;
  device::Operand out_;
  codegen::Streaming streaming_;
  Isa isa_;
  std::int64_t widest_step_;
  std::unique_ptr<codegen::Function> code_;
};

/// Every layer of a model has the same few regions, at other addresses.
class RowFunctions {
 public:
  RowFunctions(Isa isa, bool jit) : isa_(isa), jit_(jit) {}

  const RowFunction* find_or_make(const device::Region& region, const device::Operand& out,
                                  const codegen::Streaming& streaming = {});

 private:
  Isa isa_;
  bool jit_;
  std::vector<std::unique_ptr<RowFunction>> functions_;
};

}  // namespace pestle::cpu
