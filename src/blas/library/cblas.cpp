// The standard C interface. Enumerations arrive as int, because a caller may pass any value.
#include <algorithm>
#include <atomic>
#include <cerrno>
#include <utility>

#include "blas/dense/products.hpp"
#include "blas/library/environment.hpp"

/// A program may define its own. The library never prints or exits, so this one only leaves a mark.
extern "C" PESTLE_API __attribute__((weak)) void cblas_xerbla(int position, const char* /*routine*/,
                                                              const char* /*format*/, ...) {
  errno = position == 0 ? ENOMEM : EINVAL;
}

namespace pestle::blas {
namespace {

constexpr int row_major = 101;
constexpr int column_major = 102;
constexpr int no_transpose = 111;
constexpr int conjugate_transpose = 113;

bool is_layout(int value) { return value == row_major || value == column_major; }
bool is_transpose(int value) { return value >= no_transpose && value <= conjugate_transpose; }

Layout layout_of(int layout, int transpose) {
  return (layout == row_major) == (transpose == no_transpose) ? Layout::row_major : Layout::column_major;
}

template <class Float>
bool has_room(const Matrix<Float>& matrix) {
  return matrix.stride >= std::max<std::int64_t>(1, matrix.row_major() ? matrix.columns : matrix.rows);
}

/// With a negative increment, the pointer is to the last element.
template <class Float>
Vector<Float> vector_of(Float* data, std::int64_t size, std::int64_t increment) {
  return {increment < 0 ? data - (size - 1) * increment : data, size, increment};
}

/// Never destroyed, so that a program may call from its own destructors. No lock guards it, because a fork
/// could leave one closed.
dense::Team& shared_team() {
  static std::atomic<dense::Team*> shared{nullptr};
  dense::Team* team = shared.load(std::memory_order_acquire);
  if (team != nullptr) return *team;
  std::optional<int> threads;
  try {
    threads = threads_from_environment();
  } catch (const Error&) {
    // A caller of CBLAS checks for no errors, so it is better served by a result.
    threads = std::nullopt;
  }
  auto fresh = std::make_unique<dense::Team>(choose_isa("auto"), threads);
  return shared.compare_exchange_strong(team, fresh.get()) ? *fresh.release() : *team;
}

/// One call of a routine, which reports its first fault.
class Call {
 public:
  explicit Call(const char* routine) : routine_(routine) {}

  void require(bool valid, int position, const char* name, int value) {
    if (valid || std::exchange(refused_, true)) return;
    cblas_xerbla(position, routine_, "%s cannot be %d\n", name, value);
  }

  template <class Action>
  void run(const Action& action) const {
    try {
      if (!refused_) action(shared_team());
    } catch (const std::exception& error) {
      cblas_xerbla(0, routine_, "%s\n", error.what());
    }
  }

 private:
  const char* routine_;
  bool refused_ = false;
};

}  // namespace

// As in Netlib's CBLAS, a row-major call gives the positions of the column-major call that it amounts to.

extern "C" PESTLE_API void cblas_sgemm(int layout, int transpose_a, int transpose_b, int m, int n, int k,
                                       float alpha, const float* a, int lda, const float* b, int ldb,
                                       float beta, float* c, int ldc) {
  const Gemm product{{a, m, k, layout_of(layout, transpose_a), lda},
                     {b, k, n, layout_of(layout, transpose_b), ldb},
                     {c, m, n, layout_of(layout, no_transpose), ldc},
                     alpha,
                     beta};
  const bool swapped = layout == row_major;
  Call call("cblas_sgemm");
  call.require(is_layout(layout), 1, "layout", layout);
  call.require(is_transpose(transpose_a), 2, "TransA", transpose_a);
  call.require(is_transpose(transpose_b), 3, "TransB", transpose_b);
  call.require(m >= 0, swapped ? 5 : 4, "M", m);
  call.require(n >= 0, swapped ? 4 : 5, "N", n);
  call.require(k >= 0, 6, "K", k);
  call.require(has_room(product.a), swapped ? 11 : 9, "lda", lda);
  call.require(has_room(product.b), swapped ? 9 : 11, "ldb", ldb);
  call.require(has_room(product.c), 14, "ldc", ldc);
  call.run([&](dense::Team& team) { dense::gemm(product, team); });
}

extern "C" PESTLE_API void cblas_sgemv(int layout, int transpose, int m, int n, float alpha, const float* a,
                                       int lda, const float* x, int incx, float beta, float* y, int incy) {
  const Matrix<const float> stored{a, m, n, layout_of(layout, no_transpose), lda};
  const bool swapped = layout == row_major;
  Call call("cblas_sgemv");
  call.require(is_layout(layout), 1, "layout", layout);
  call.require(is_transpose(transpose), 2, "TransA", transpose);
  call.require(m >= 0, swapped ? 4 : 3, "M", m);
  call.require(n >= 0, swapped ? 3 : 4, "N", n);
  call.require(has_room(stored), 7, "lda", lda);
  call.require(incx != 0, 9, "incX", incx);
  call.require(incy != 0, 12, "incY", incy);
  // The standard leaves y unscaled when the matrix is empty.
  if (m == 0 || n == 0) return;
  call.run([&](dense::Team& team) {
    const Matrix<const float> matrix = transpose == no_transpose ? stored : stored.transposed();
    dense::gemv({matrix, vector_of(x, matrix.columns, incx), vector_of(y, matrix.rows, incy), alpha, beta},
                team);
  });
}

}  // namespace pestle::blas
