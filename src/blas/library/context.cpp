#include "base/error.hpp"
#include "blas/dense/products.hpp"
#include "blas/library/environment.hpp"
#include "pestle/blas.hpp"

namespace pestle::blas {
namespace {

/// An operand that is never touched may be null.
template <class Float>
void check(const char* name, const Matrix<Float>& matrix, bool touched) {
  if (matrix.rows < 0 || matrix.columns < 0)
    reject_argument("{} cannot be {} by {}", name, matrix.rows, matrix.columns);
  const std::int64_t length = matrix.row_major() ? matrix.columns : matrix.rows;
  if (matrix.stride < length) {
    reject_argument("the stride of {} is {}, but its {} have {} elements", name, matrix.stride,
                    matrix.row_major() ? "rows" : "columns", length);
  }
  if (touched && matrix.data == nullptr && matrix.rows > 0 && matrix.columns > 0)
    reject_argument("{} has no data", name);
}

template <class Float>
void check(const char* name, const Vector<Float>& vector, bool touched) {
  if (vector.step == 0) reject_argument("the step of {} cannot be 0", name);
  if (touched && vector.data == nullptr && vector.size > 0) reject_argument("{} has no data", name);
}

void check(const Gemm& product) {
  const auto& [a, b, c, alpha, beta] = product;
  check("a", a, alpha != 0);
  check("b", b, alpha != 0);
  check("c", c, true);
  if (a.columns != b.rows || a.rows != c.rows || b.columns != c.columns) {
    reject_argument("a ({} by {}) times b ({} by {}) cannot give c ({} by {})", a.rows, a.columns, b.rows,
                    b.columns, c.rows, c.columns);
  }
}

void check(const Gemv& product) {
  const auto& [a, x, y, alpha, beta] = product;
  check("a", a, alpha != 0);
  check("x", x, alpha != 0);
  check("y", y, true);
  if (a.columns != x.size || a.rows != y.size)
    reject_argument("a ({} by {}) times x ({}) cannot give y ({})", a.rows, a.columns, x.size, y.size);
}

}  // namespace

struct __attribute__((visibility("hidden"))) Context::State : dense::Team {
  using Team::Team;
};

Context::Context(const Options& options)
    : state_(std::make_unique<State>(choose_isa(options.isa),
                                     options.threads ? options.threads : threads_from_environment())) {}

Context::~Context() = default;

int Context::threads() const { return state_->threads(); }

void Context::gemm(const Gemm& product) {
  check(product);
  dense::gemm(product, *state_);
}

void Context::gemv(const Gemv& product) {
  check(product);
  dense::gemv(product, *state_);
}

void Context::gemm_batch(std::span<const Gemm> products) {
  for (std::size_t index = 0; index < products.size(); ++index) {
    try {
      check(products[index]);
    } catch (const Error& error) {
      reject_argument("product {} of the batch: {}", index, error.what());
    }
  }
  dense::gemm_batch(products, *state_);
}

}  // namespace pestle::blas
