// How fast this machine can go, and how near Pestle's kernels come.
// Of `LoadOptions`, these use `device`, `isa`, `threads`, `jit` and the observer's `cancel`.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "pestle/model.hpp"

namespace pestle {

/// Rates are for all the threads together, each second. A multiply-add is two operations.
struct Limits {
  std::string isa;
  int threads = 0;
  std::uint64_t working_set_bytes = 0;
  double read_bytes = 0;
  double float_operations = 0;  ///< fp32 FMAs.
  double byte_operations =
      0;  ///< Products of 8-bit integers, added up; on a GPU, of halves on its matrix units.
};

/// The default working set is larger than the caches.
PESTLE_API Limits measure_limits(std::optional<std::uint64_t> working_set_bytes = std::nullopt,
                                 const LoadOptions& options = {});

struct GemmBenchmark {
  std::string isa;
  int threads = 0;
  std::vector<double> float_operations;  ///< Each second, for each repetition.
  double limit = 0;                      ///< As `Limits::float_operations`.
};

/// Times the product of two fp32 matrices of `size` by `size`.
PESTLE_API GemmBenchmark benchmark_gemm(std::int64_t size, int repetitions, const LoadOptions& options = {});

struct StreamBenchmark {
  std::string isa;
  int threads = 0;
  std::vector<double> bytes;  ///< Read and written each second, for each repetition.
  double limit = 0;           ///< As `Limits::read_bytes`, from as many bytes.
};

/// Times the sum of `size` floats.
PESTLE_API StreamBenchmark benchmark_reduce(std::int64_t size, int repetitions,
                                            const LoadOptions& options = {});
/// Times a 7-point stencil on a cube with edges of `size`.
PESTLE_API StreamBenchmark benchmark_stencil(std::int64_t size, int repetitions,
                                             const LoadOptions& options = {});

}  // namespace pestle
