#include "gpu/kernels/array_arguments.hpp"
#include "gpu/operations.hpp"

namespace pestle::gpu {
namespace {

/// A whole block needs this many for each of its threads to have four loads of 16 bytes in flight.
constexpr std::int64_t least_long_row = 16 * block_threads;

}  // namespace

Launcher bind_reduction(Rows<const float> x, const ir::Reduction& shape, const device::Kernel& kernel,
                        Binder& binder) {
  const bool has_one_outer_step = binder.largest_step.count(kernel.rows) == shape.blocks();
  const ReduceArguments arguments{
      .x = x,
      .out = binder.rows<float>(kernel.out),
      .length = shape.length,
      .inner = shape.inner,
      .block = shape.block,
      .takes_maximum = shape.combine == ir::Op::maximum,
      .is_aligned = reinterpret_cast<Address>(x.first.address) % sizeof(Quad) == 0 &&
                    (has_one_outer_step || x.stride % 4 == 0) &&
                    (shape.blocks() == 1 || shape.block % 4 == 0)};
  const bool is_long = shape.block >= least_long_row;
  const char* const name = shape.inner > 1 ? "reduce_columns"
                           : is_long       ? "reduce_long_rows"
                                           : "reduce_short_rows";
  return [arguments, is_long, function = binder.function<ReduceArguments>(name), &hardware = binder.hardware](
             Queue& queue, std::int64_t rows, const device::StepSize& /*size*/) {
    ReduceArguments own = arguments;
    own.rows = rows;
    const Grid grid = own.inner > 1 ? hardware.grid_for(rows * own.inner)
                      : is_long     ? hardware.grid_for(rows, 1)
                                    : hardware.grid_of_waves(rows);
    queue.launch(function, grid, own);
  };
}

Launcher bind(const device::Reduce& reduce, const device::Kernel& kernel, Binder& binder) {
  const ir::Reduction& shape = reduce.reduction;
  return bind_reduction({binder.rows(reduce.x).first, shape.length * shape.inner}, shape, kernel, binder);
}

}  // namespace pestle::gpu
