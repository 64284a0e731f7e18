#include <vector>

#include "blas/dense/methods.hpp"
#include "blas/dense/products.hpp"

namespace pestle::blas::dense {
namespace {

/// A task's sums then take 16 KiB of its thread's stack, and stay in L1.
constexpr std::int64_t max_task_outputs = 4096;
/// Reading a value takes about as long as this many multiply-adds.
constexpr double work_per_value = 8;

/// How the rows of a row-major matrix are summed. For `lanes`, `x` has no gaps.
enum class Order : std::uint8_t { chain, lanes };

void multiply_outputs(const Gemv& product, Order order, Range outputs, const Kernels& kernels) {
  const auto& [a, x, y, alpha, beta] = product;
  alignas(64) float sums[max_task_outputs + line_floats];
  const float* first = a.address(outputs.begin, 0);
  if (!a.row_major()) {
    kernels.combine_rows({first, a.columns, outputs.size(), a.stride}, x.data, x.step, sums);
  } else if (order == Order::chain) {
    kernels.chain_rows({first, outputs.size(), a.columns, a.stride}, x.data, x.step, sums);
  } else {
    kernels.dot_rows({first, outputs.size(), a.columns, a.stride}, x.data, sums);
  }
  finish_sums(sums, alpha, beta, {y.data + outputs.begin * y.step, outputs.size(), y.step});
}

void share_outputs(const Gemv& product, Order order, const Crew& crew) {
  const std::int64_t outputs = product.y.size;
  const std::int64_t unit = product.a.row_major() && order == Order::lanes ? 1 : line_floats;
  // The last task also takes the outputs beyond the last whole unit, so that no task has less than one.
  const std::int64_t units = std::max<std::int64_t>(outputs / unit, 1);
  const std::int64_t tasks =
      std::min(units, round_up(ceil_div(units, max_task_outputs / unit), crew.threads));
  crew.run(tasks, [&](std::int64_t task, const Crew& /*alone*/) {
    const Range some = even_part(units, tasks, task);
    multiply_outputs(product, order, {some.begin * unit, some.end == units ? outputs : some.end * unit},
                     crew.kernels);
  });
}

}  // namespace

void multiply_vector(const Gemv& product, const Crew& crew) { share_outputs(product, Order::chain, crew); }

void gemv(const Gemv& product, Team& team) {
  const auto& [a, x, y, alpha, beta] = product;
  if (alpha == 0 || x.size == 0 || y.size == 0) {
    for (std::int64_t i = 0; i < y.size && beta != 1; ++i)
      y.data[i * y.step] = beta == 0 ? 0 : beta * y.data[i * y.step];
    return;
  }
  if (a.row_major() && x.step != 1) {
    std::vector<float> adjacent(x.size);
    for (std::int64_t i = 0; i < x.size; ++i) adjacent[i] = x.data[i * x.step];
    return gemv({a, {adjacent.data(), x.size}, y, alpha, beta}, team);
  }
  const double work = work_per_value * a.rows * a.columns;
  if (work < team.blocking().thread_work && y.size <= max_task_outputs)
    return multiply_outputs(product, Order::lanes, {0, y.size}, team.kernels());
  team.run(work, [&](const Crew& crew) { share_outputs(product, Order::lanes, crew); });
}

}  // namespace pestle::blas::dense
