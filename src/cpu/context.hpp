#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "base/isa.hpp"
#include "base/thread_pool.hpp"
#include "cpu/position_bias.hpp"
#include "device/kernel.hpp"

namespace pestle::cpu {

/// What a kernel runs with.
struct Context {
  Isa isa;
  ThreadPool& pool;
  std::array<std::byte*, device::space_count> buffers;
  std::byte* scratch;
  std::int64_t scratch_bytes;  ///< Each thread's.
  device::StepSize size;
  std::span<std::byte* const> arrays;
  bool bypasses_cache = false;  ///< As `blas::Product` has it.

  std::byte* buffer(device::Space space) const { return buffers[static_cast<std::size_t>(space)]; }

  template <class T = float>
  T* row(const device::Operand& operand, std::int64_t index = 0) const {
    std::byte* const start =
        operand.space == device::Space::array ? arrays[operand.array] : buffer(operand.space);
    return reinterpret_cast<T*>(start + operand.offset + index * operand.stride * sizeof(float));
  }

  PositionBias bias(const std::optional<device::Operand>& table, std::int64_t head) const {
    return table ? PositionBias{row(*table, head), table->stride, table->columns / 2} : PositionBias{};
  }

  float* scratch_of(int thread) const { return reinterpret_cast<float*>(scratch + thread * scratch_bytes); }

  /// Calls `action(range, thread)` for parts of the rows, on one thread if there is too little work to be
  /// worth sharing.
  template <class Action>
  void for_row_ranges(std::int64_t rows, std::int64_t columns, const Action& action) const {
    constexpr std::int64_t values_per_task = 8192;
    const std::int64_t tasks = std::min(rows, ceil_div(rows * columns, values_per_task));
    pool.run(tasks, [&](std::int64_t task, int thread) { action(even_part(rows, tasks, task), thread); });
  }

  /// The same, with `action(row, thread)`.
  template <class Action>
  void for_rows(std::int64_t rows, std::int64_t columns, const Action& action) const {
    for_row_ranges(rows, columns, [&](Range part, int thread) {
      for (std::int64_t index = part.begin; index < part.end; ++index) action(index, thread);
    });
  }
};

}  // namespace pestle::cpu
