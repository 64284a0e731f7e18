#pragma once

#include <optional>
#include <span>
#include <vector>

#include "cpu/context.hpp"
#include "cpu/row_function.hpp"

namespace pestle::cpu {

/// Shares a plan's fused regions among the threads.
class RegionRunner {
 public:
  RegionRunner(std::span<const device::Kernel> kernels, Isa isa, bool jit);

  /// Each thread's.
  std::int64_t scratch_bytes() const { return scratch_bytes_; }
  bool is_generated(const device::Kernel& kernel) const {
    return cuts_[&kernel - first_].plain.whole->is_generated();
  }

  /// `kernel` is one of those that it was made with.
  void run(const device::Kernel& kernel, std::int64_t rows, const Context& context) const;

 private:
  struct Functions {
    const RowFunction* whole = nullptr;
    const RowFunction* last = nullptr;
  };

  /// Where no value depends on another in its row, long rows are cut into pieces, and short ones are joined.
  struct Cut {
    std::int64_t columns = 0;   ///< Of a row, or of them all if they are joined.
    std::int64_t width = 0;     ///< Of each piece but the last.
    std::vector<bool> is_wide;  ///< For each input: whether it differs along a row.
    bool shifts_in_code = false;
    Functions plain;
    std::optional<Functions> bypassing;  ///< For a large result, if it turns out to be aligned.
  };

  Cut cut(const device::Kernel& kernel);
  static void run_pieces(const device::Kernel& kernel, const Cut& cut, Range pieces, float* scratch,
                         const Context& context);

  const device::Kernel* first_;
  RowFunctions functions_;
  std::vector<Cut> cuts_;  // For each kernel.
  std::int64_t scratch_bytes_ = 0;
};

}  // namespace pestle::cpu
