#include "tune/work.hpp"

#include <algorithm>
#include <set>

namespace pestle::tune {
namespace {

using device::Operand;

constexpr double value_bytes = 4;

/// All but the writing of the result.
struct Counter {
  const Step& step;
  const device::Device& device;
  std::int64_t rows;
  const Operand& out;

  double bytes_of(const Operand& operand) const {
    return value_bytes * operand.columns * (operand.stride == 0 ? 1 : rows);
  }

  Work product(const device::MatrixFormat& format, std::int64_t matrices, std::int64_t all_rows) const {
    Work work{.bytes = static_cast<double>(matrices * device.packed_bytes(format))};
    (format.coding.rounds_inputs() ? work.byte_operations : work.float_operations) =
        (format.gated ? 4.0 : 2.0) * all_rows * format.outputs * format.inputs;
    return work;
  }

  Work operator()(const device::Embed& embed) const {
    const device::MatrixFormat& table = embed.table.format;
    return {static_cast<double>(device.packed_bytes(table)) / table.outputs * std::min(rows, table.outputs)};
  }

  Work operator()(const device::Gather& /*gather*/) const { return {bytes_of(out)}; }

  Work operator()(const device::Linear& linear) const {
    Work work = product(linear.streamed(step.size.best > 0).format, 1, rows);
    work.bytes += bytes_of(linear.x);
    if (linear.bias) work.bytes += bytes_of(*linear.bias);
    if (linear.residual) work.bytes += bytes_of(*linear.residual);
    return work;
  }

  Work operator()(const device::HeadLinear& heads) const {
    const std::int64_t count = std::ssize(heads.weights);
    Work work = product(heads.weights[0].format, count, count * rows);
    work.bytes += bytes_of(heads.x);
    return work;
  }

  Work operator()(const device::Region& region) const {
    Work work;
    std::vector<std::int64_t> columns;
    std::set<std::tuple<device::Space, int, std::int64_t>> read;
    for (const Operand& input : region.inputs) {
      if (read.insert(input.start()).second) work.bytes += bytes_of(input);
      columns.push_back(input.columns);
    }
    for (const ir::RegionStep& each : region.steps) {
      work.float_operations += static_cast<double>(rows * std::max(each.columns, columns[each.operands[0]]));
      columns.push_back(each.columns);
    }
    return work;
  }

  Work operator()(const device::Rearrange& rearrange) const {
    const std::int64_t values = std::min(rearrange.layout.count(), rearrange.layout.reach().size());
    return {value_bytes * values};
  }

  Work operator()(const device::Join& join) const {
    Work work;
    for (const Operand& part : join.parts) work.bytes += bytes_of(part);
    return work;
  }

  Work operator()(const device::Reduce& reduce) const {
    const std::int64_t values = rows / reduce.reduction.blocks() * reduce.reduction.length * out.columns;
    return {value_bytes * values, static_cast<double>(values)};
  }

  Work operator()(const device::Matmul& matmul) const {
    const auto each = static_cast<double>(matmul.a.columns * out.columns);
    return {bytes_of(matmul.a) + value_bytes * matmul.batches * each, 2 * each * rows};
  }

  Work operator()(const device::Exchange& exchange) const { return {bytes_of(exchange.x)}; }

  Work operator()(const device::Rope& rope) const {
    return {bytes_of(rope.x) + bytes_of(rope.cosines) + bytes_of(rope.sines), 3.0 * rows * out.columns};
  }

  Work operator()(const device::ScaleHeads& scaling) const {
    return {bytes_of(scaling.x) + bytes_of(scaling.factors), 1.0 * rows * out.columns};
  }

  /// `seen(position, length)` counts the keys of one token.
  Work attention(const auto& kernel, const auto& seen) const {
    Work work{bytes_of(kernel.queries) + bytes_of(kernel.keys) + bytes_of(kernel.values)};
    for (const device::Segment& segment : step.segments) {
      const std::int64_t length = segment.first_position + segment.tokens;
      for (std::int64_t position = segment.first_position; position < length; ++position)
        work.float_operations += 4.0 * out.columns * seen(position, length);
    }
    return work;
  }

  static std::int64_t within(std::int64_t window, std::int64_t others) {
    return window == 0 ? others : std::min(others, window - 1);
  }

  Work operator()(const device::Attention& kernel) const {
    const double token_bytes = static_cast<double>(device.cache_bytes_per_page(
                                   kernel.cache.type, kernel.cache.heads, kernel.cache.head_size)) /
                               device::page_tokens;
    if (!kernel.has_queries()) return {2 * bytes_of(kernel.keys) + token_bytes * rows};
    if (kernel.reads_source()) {
      Work work{bytes_of(kernel.queries)};
      for (const device::Segment& segment : step.segments) {
        work.bytes += token_bytes * segment.source_tokens;
        work.float_operations += 4.0 * out.columns * segment.tokens * segment.source_tokens;
      }
      return work;
    }
    const std::int64_t queries_each = kernel.query_tokens ? ceil_div(rows, std::ssize(step.segments)) : rows;
    Work work = attention(kernel, [&](std::int64_t position, std::int64_t length) {
      return position < length - queries_each ? 0 : 1 + within(kernel.window, position);
    });
    for (const device::Segment& segment : step.segments)
      work.bytes += token_bytes * (within(kernel.window, segment.first_position) + segment.tokens);
    return work;
  }

  Work operator()(const device::FullAttention& kernel) const {
    return attention(kernel, [&](std::int64_t position, std::int64_t length) {
      return 1 + within(kernel.window, position) +
             (kernel.causal ? 0 : within(kernel.window, length - 1 - position));
    });
  }

  /// For a state of so many values, which a sequence reads unless it has just begun, and then writes.
  double state_bytes(std::int64_t values) const {
    double bytes = 0;
    for (const device::Segment& segment : step.segments)
      bytes += value_bytes * values * (segment.first_position > 0 ? 2 : 1);
    return bytes;
  }

  Work operator()(const device::CausalConvolution& kernel) const {
    return {bytes_of(kernel.x) + value_bytes * kernel.taps * out.columns +
                state_bytes((kernel.taps - 1) * out.columns),
            2.0 * kernel.taps * rows * out.columns};
  }

  Work operator()(const device::Recurrence& kernel) const {
    const std::int64_t cells = kernel.key_size * out.columns;
    return {bytes_of(kernel.queries) + bytes_of(kernel.keys) + bytes_of(kernel.values) + state_bytes(cells),
            (kernel.corrects ? 7.0 : 5.0) * rows * cells};
  }

  Work operator()(const device::Pool& pool) const {
    const auto values = static_cast<double>(step.size.tokens * pool.x.columns);
    return {value_bytes * values, values * std::ssize(pool.modes)};
  }

  Work operator()(const device::Route& route) const {
    return {bytes_of(route.scores) + (route.weights ? bytes_of(*route.weights) : 0)};
  }

  Work operator()(const device::Experts& experts) const {
    const std::int64_t choices = rows * experts.chosen;
    const std::int64_t used = std::min(choices, std::ssize(experts.up));
    Work work{bytes_of(experts.x) + bytes_of(experts.routes)};
    work += product(experts.up[0].format, used, choices);
    return work += product(experts.down[0].format, used, choices);
  }
};

}  // namespace

Work& Work::operator+=(const Work& other) {
  bytes += other.bytes;
  float_operations += other.float_operations;
  byte_operations += other.byte_operations;
  return *this;
}

Work work_of(const device::Kernel& kernel, const Step& step, const device::Device& device) {
  const Counter counter{step, device, step.size.count(kernel.rows), kernel.out};
  Work work = std::visit(counter, kernel.operation);
  work.bytes += counter.bytes_of(kernel.out);
  return work;
}

}  // namespace pestle::tune
