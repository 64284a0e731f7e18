// Products of fp32 matrices. Link `pestle::blas`, which also has `cblas_sgemm` and `cblas_sgemv`.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "pestle/common.hpp"

namespace pestle::blas {

enum class Layout : std::uint8_t { row_major, column_major };

/// A borrowed matrix.
template <class Float>
struct Matrix {
  Float* data = nullptr;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  Layout layout = Layout::row_major;
  /// Elements from one row to the next, or from one column to the next. By default there are no gaps.
  std::int64_t stride = layout == Layout::row_major ? columns : rows;

  bool row_major() const { return layout == Layout::row_major; }
  Float* address(std::int64_t row, std::int64_t column) const {
    return data + (row_major() ? row * stride + column : column * stride + row);
  }
  Matrix transposed() const {
    return {data, columns, rows, row_major() ? Layout::column_major : Layout::row_major, stride};
  }
};

/// A borrowed vector. Element i is `data[i * step]`; the step may be negative.
template <class Float>
struct Vector {
  Float* data = nullptr;
  std::int64_t size = 0;
  std::int64_t step = 1;
};

/// c = alpha * a * b + beta * c. The output overlaps no input.
/// If `beta` is 0, `c` is not read; if `alpha` is 0, `a` and `b` are not.
struct Gemm {
  Matrix<const float> a;
  Matrix<const float> b;
  Matrix<float> c;
  float alpha = 1;
  float beta = 0;
};

/// y = alpha * a * x + beta * y, with the same rules.
struct Gemv {
  Matrix<const float> a;
  Vector<const float> x;
  Vector<float> y;
  float alpha = 1;
  float beta = 0;
};

/// These change speed and never a result.
struct Options {
  /// By default `PESTLE_BLAS_THREADS`, or else what affinity, cores and the cgroup quota allow.
  std::optional<int> threads;
  std::string isa = "auto";  ///< `auto`, `portable`, `avx2`, `avxvnni`, `avx512` or `neon`.
};

/// Threads and working memory, both taken at first need. Bad options and operands throw `Error`.
///
/// Any thread may call at any time, and so may a forked child. While one call has the threads, the others
/// each run on their own.
class PESTLE_API Context {
 public:
  explicit Context(const Options& options = {});
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  int threads() const;

  void gemm(const Gemm& product);
  void gemv(const Gemv& product);
  /// Products of any shapes, in no set order. If one is refused, none is computed.
  void gemm_batch(std::span<const Gemm> products);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pestle::blas
