// What a GPU can do at best.
#pragma once

#include <cstdint>

#include "gpu/binder.hpp"

namespace pestle::gpu {

/// Each gives the best rate of several trials, for each second. A multiply-add is two operations.
class Probes {
 public:
  Probes(const Context& context, const std::filesystem::path& cache_directory)
      : hardware_(context, cache_directory), queue_(context) {}

  double read_bytes(std::int64_t working_set_bytes);
  double float_operations();
  /// Of the matrix units: halves, with sums in fp32.
  double tile_operations();

 private:
  double repeat_rounds(const char* kernel, double operations_per_thread);
  double least_seconds(FunctionRef<void()> work);

  Hardware hardware_;
  Queue queue_;
};

}  // namespace pestle::gpu
