#include "cpu/program.hpp"

#include <algorithm>
#include <cstring>

#include "base/error.hpp"
#include "base/stopwatch.hpp"
#include "cpu/attention.hpp"
#include "cpu/full_attention.hpp"
#include "cpu/head_linear.hpp"
#include "cpu/matrix_packer.hpp"
#include "cpu/moves.hpp"
#include "cpu/pooling.hpp"
#include "cpu/recurrent.hpp"
#include "cpu/reduce.hpp"
#include "cpu/row_kernels.hpp"

namespace pestle::cpu {
namespace {

using device::Operand;

std::int64_t most_scratch_bytes(const std::vector<device::Kernel>& kernels, const RegionRunner& regions) {
  std::int64_t most = regions.scratch_bytes();
  for (const device::Kernel& kernel : kernels) {
    if (const auto* attention = std::get_if<device::Attention>(&kernel.operation)) {
      most = std::max(most, scratch_bytes(*attention));
    } else if (const auto* full = std::get_if<device::FullAttention>(&kernel.operation)) {
      most = std::max(most, scratch_bytes(*full));
    } else if (const auto* recurrence = std::get_if<device::Recurrence>(&kernel.operation)) {
      most = std::max(most, scratch_bytes(*recurrence));
    } else if (const auto* heads = std::get_if<device::HeadLinear>(&kernel.operation)) {
      most = std::max(most, scratch_bytes(*heads));
    }
  }
  return round_up(most, 4096);
}

/// Up to the last matrix that is multiplied by, which is a model's output head.
std::int64_t weight_bytes(const std::vector<device::Kernel>& kernels) {
  std::int64_t end = 0;
  for (const device::Kernel& kernel : kernels) {
    if (const auto* linear = std::get_if<device::Linear>(&kernel.operation))
      end = std::max(end, linear->weight.offset + layout_of(linear->weight.format).bytes());
  }
  return end;
}

/// Runs one kernel, whichever its operation.
struct Launch {
  const Context& context;
  LinearRunner& products;
  ExpertRunner& mixtures;
  MatmulRunner& matmuls;
  const RegionRunner& regions;
  device::Collectives* collectives;
  const device::Kernel& kernel;
  std::int64_t rows;
  const Operand& out = kernel.out;

  /// Calls `copy(index, to)` for each row. `work` is what one row takes, in values.
  void look_up(const Operand& indices, std::int64_t table_rows, std::int64_t work, const auto& copy) const {
    for (std::int64_t row = 0; row < rows; ++row) {
      if (const std::int32_t index = *context.row<std::int32_t>(indices, row);
          index < -table_rows || index >= table_rows)
        reject_argument("gather: the index {} is out of range for an axis of {}", index, table_rows);
    }
    context.for_rows(rows, work, [&](std::int64_t row, int /*thread*/) {
      const std::int32_t index = *context.row<std::int32_t>(indices, row);
      copy(index < 0 ? index + table_rows : index, context.row(out, row));
    });
  }

  void operator()(const device::Embed& embed) const {
    // Every value comes from a different cache line.
    const std::int64_t work = 16 * out.columns;
    const auto unpack = [&](std::int64_t index, float* to) {
      unpack_row(matrix_of(embed.table, context), index, to);
    };
    if (!embed.first_row) return look_up(embed.indices, embed.table.format.outputs, work, unpack);
    context.for_rows(rows, work, [&, first_row = *embed.first_row](std::int64_t row, int /*thread*/) {
      const std::int64_t index = *context.row<std::int32_t>(embed.indices, row) - first_row;
      if (index >= 0 && index < embed.table.format.outputs) return unpack(index, context.row(out, row));
      std::fill_n(context.row(out, row), out.columns, 0);
    });
  }

  void operator()(const device::Gather& gather) const {
    look_up(gather.indices, context.size.count(gather.table_rows), out.columns,
            [&](std::int64_t index, float* to) {
              std::memcpy(to, context.row(gather.table, index), out.columns * sizeof(float));
            });
  }

  void operator()(const device::Linear& /*linear*/) const { products.run(kernel, rows, context); }

  void operator()(const device::Region& /*region*/) const { regions.run(kernel, rows, context); }

  void operator()(const device::Rope& rope) const {
    const auto rotate = with_isa(context.isa, []<Isa isa> { return &rotate_row<isa>; });
    context.for_rows(rows, out.columns, [&](std::int64_t row, int /*thread*/) {
      rotate({context.row(rope.x, row), out.columns}, {context.row(rope.cosines, row), rope.cosines.columns},
             context.row(rope.sines, row), rope.options, context.row(out, row));
    });
  }

  void operator()(const device::ScaleHeads& scaling) const {
    const std::int64_t size = out.columns / scaling.factors.columns;
    context.for_rows(rows, out.columns, [&](std::int64_t row, int /*thread*/) {
      for (std::int64_t head = 0; head < scaling.factors.columns; ++head) {
        const float* x = context.row(scaling.x, row) + head * size;
        std::transform(
            x, x + size, context.row(out, row) + head * size,
            [factor = context.row(scaling.factors, row)[head]](float value) { return value * factor; });
      }
    });
  }

  void operator()(const device::HeadLinear& heads) const { run(heads, rows, out, context); }

  void operator()(const device::Attention& attention) const { run(attention, out, context); }

  void operator()(const device::FullAttention& attention) const { run(attention, out, context); }

  void operator()(const device::CausalConvolution& convolution) const { run(convolution, out, context); }
  void operator()(const device::Recurrence& recurrence) const { run(recurrence, out, context); }
  void operator()(const device::Pool& pool) const { run(pool, out, context); }

  void operator()(const device::Route& route) const { run(route, rows, out, context); }

  void operator()(const device::Experts& experts) const { mixtures.run(experts, rows, out, context); }

  void operator()(const device::Rearrange& rearrange) const { run(rearrange, out, context); }

  void operator()(const device::Reduce& reduce) const { run(reduce, rows, out, context); }

  void operator()(const device::Join& join) const { run(join, rows, out, context); }

  void operator()(const device::Matmul& matmul) const { matmuls.run(matmul, rows, out, context); }

  void operator()(const device::Exchange& exchange) const {
    collectives->exchange(exchange.kind, exchange.peer, context.row(exchange.x), context.row(out),
                          rows * exchange.x.columns);
  }
};

}  // namespace

Program::Program(std::vector<device::Kernel> kernels,
                 const std::array<std::byte*, device::space_count>& buffers, Isa isa, bool jit,
                 const Tuning& tuning, ThreadPool& pool, device::Collectives* collectives)
    : kernels_(std::move(kernels)),
      regions_(kernels_, isa, jit),
      scratch_bytes_(most_scratch_bytes(kernels_, regions_)),
      scratch_(scratch_bytes_ * pool.size()),
      linear_(kernels_, isa, jit, tuning),
      experts_(kernels_, pool.size()),
      matmuls_(kernels_),
      context_{isa,
               pool,
               buffers,
               scratch_.data(),
               scratch_bytes_,
               {},
               {},
               blas::should_bypass_cache(weight_bytes(kernels_), pool.size())},
      collectives_(collectives) {}

void Program::run(const device::StepSize& size) {
  const ThreadPool::CallerPin pin(context_.pool);
  context_.size = size;
  const Stopwatch clock;
  for (const device::Kernel& kernel : kernels_) {
    const std::int64_t rows = size.count(kernel.rows);
    if (rows > 0)
      std::visit(Launch{context_, linear_, experts_, matmuls_, regions_, collectives_, kernel, rows},
                 kernel.operation);
    if (!ends_.empty()) ends_[&kernel - kernels_.data()] = clock.seconds();
  }
}

}  // namespace pestle::cpu
