#include "compiler/weight_catalogue.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "formats/gguf/magic.hpp"
#include "ir/ops.hpp"
#include "ir/ops/experts.hpp"
#include "ir/ops/head_linear.hpp"

namespace pestle::compiler {
namespace {

using ir::Op;
using ir::Value;

/// At 4 bits the error bound passes a third of the vocabulary on to the dense weights; at 6, under 1%.
constexpr int screen_bits = 6;
/// A projection with less than this share of the weights is not worth the memory of a screen.
constexpr std::int64_t least_screened_share = 16;
/// Of fewer tokens, too large a share would be read twice.
constexpr std::int64_t least_scanned_outputs = 8192;

/// What a scan gets wrong is far less than the layers do. Where the vocabulary is large for the model's
/// width, and so much of a step, a calibrated head saves more by one bit less than the layers would for the
/// same loss.
int scan_bits(const PlanOptions& options, const device::MatrixFormat& head) {
  if (options.stored_bits <= 4 && head.outputs >= 80 * head.inputs) return 3;
  return std::clamp(options.bits() - 1, 4, 6);
}

WeightFormat coding_of(const Value& matrix) {
  return matrix->op == Op::quantize ? matrix->get<WeightFormat>() : WeightFormat{};
}

}  // namespace

device::WeightSource& WeightCatalogue::add_matrix(const Value& matrix, const device::MatrixFormat& format) {
  plan_.weights.push_back({{format, plan_.weight_bytes}, parts_of(matrix), {}});
  if (const auto& [split, rank, ranks] = plan_.options.shard; ranks > 1)
    plan_.weights.back().variant = fmt::format(" {} {}/{}", name_of(split), rank, ranks);
  if (!plan_.options.fuses) plan_.weights.back().variant += " unfused";
  plan_.weight_bytes += device_.packed_bytes(format);
  return plan_.weights.back();
}

device::WeightSource& WeightCatalogue::packed(const Value& matrix, bool gated) {
  const auto [known, is_new] = matrices_.emplace(std::pair{matrix, gated}, plan_.weights.size());
  if (!is_new) return plan_.weights[known->second];
  return add_matrix(matrix, {matrix->type, matrix->shape.rows.count / (gated ? 2 : 1), matrix->shape.columns,
                             gated, coding_of(matrix)});
}

void WeightCatalogue::describe_inputs(device::WeightSource& source, const Value& x) const {
  source.input_power = [x, estimator = estimator_](ThreadPool& pool, PowerEstimator::OnRead on_read) {
    return estimator->estimate(x, pool, on_read);
  };
}

device::WeightMatrix WeightCatalogue::product(const ir::Linear& parts) {
  device::WeightSource& weight = packed(parts.weight, parts.gated);
  if (weight.matrix.format.coding.quantized()) describe_inputs(weight, parts.x);
  return weight.matrix;
}

std::vector<device::WeightMatrix> WeightCatalogue::add_heads(const Value& node) {
  const Value& x = node->inputs[0];
  const Value& all = node->inputs[1];
  const std::span<const Value> matrices = head_matrices(*node);
  const device::MatrixFormat format{all->type, matrices[0]->shape.rows.count, all->shape.columns, false,
                                    coding_of(all)};
  std::vector<device::WeightMatrix> heads;
  for (const Value& matrix : matrices) {
    const std::int64_t first = std::ssize(heads) * x->shape.columns / std::ssize(matrices);
    device::WeightSource& source = add_matrix(matrix, format);
    heads.push_back(source.matrix);
    if (!format.coding.quantized()) continue;
    source.input_power = [=, estimator = estimator_](ThreadPool& pool, auto on_read) {
      const auto own = estimator->estimate(x, pool, on_read).begin() + first;
      return std::vector(own, own + format.inputs);
    };
  }
  return heads;
}

void WeightCatalogue::add_experts(const Value& node, device::Experts& kernel) {
  const std::int64_t count = expert_count(*node);
  const Value& x = node->inputs[0];
  const Value& ups = node->inputs[2];
  const Value& downs = node->inputs[3];
  const device::MatrixFormat up{ups->type, downs->shape.columns, x->shape.columns, true, coding_of(ups)};
  const device::MatrixFormat down{downs->type, up.inputs, up.outputs, false, coding_of(downs)};
  for (std::int64_t index = 0; index < count; ++index) {
    const ir::Expert expert = expert_of(node, index);
    kernel.up.push_back(add_matrix(ir::stack({expert.gate, expert.up}), up).matrix);
    if (up.coding.quantized()) describe_inputs(plan_.weights.back(), x);
    kernel.down.push_back(add_matrix(expert.down, down).matrix);
    if (!down.coding.quantized()) continue;
    plan_.weights.back().input_power = [node, index, estimator = estimator_](ThreadPool& pool, auto on_read) {
      return estimator->estimate_hidden(node, index, pool, on_read);
    };
  }
  plan_.idle_bytes += (count - kernel.chosen) * (device_.packed_bytes(up) + device_.packed_bytes(down));
}

device::WeightMatrix WeightCatalogue::add_copy(const Value& product, const device::MatrixFormat& format) {
  device::WeightSource& copy = add_matrix(product->inputs[1], format);
  describe_inputs(copy, product->inputs[0]);
  return copy.matrix;
}

void WeightCatalogue::add_screen(const Product& head) {
  device::MatrixFormat format = head.kernel.weight.format;
  if (head.node->get<ir::LinearOptions>() != ir::LinearOptions{} || format.coding.quantized() ||
      device_.packed_bytes(format) * least_screened_share < plan_.weight_bytes - plan_.idle_bytes) {
    return;
  }
  // Its packed weights are not kept on disk, so every start would have to make the screen.
  if (gguf::is_gguf(parts_of(head.node->inputs[1]).front().file.get())) return;
  format.coding = WeightFormat::rotated(screen_bits);
  format.screen = true;
  head.kernel.screen = add_copy(head.node, format);
}

void WeightCatalogue::add_scan(const Product& head) {
  device::MatrixFormat format = head.kernel.weight.format;
  const int bits = scan_bits(plan_.options, format);
  if (head.node->get<ir::LinearOptions>() != ir::LinearOptions{} || !format.coding.is_rotated() ||
      format.coding.bits <= bits || format.outputs < least_scanned_outputs) {
    return;
  }
  format.narrowed_from = std::exchange(format.coding, WeightFormat::rotated(bits));
  head.kernel.scan = add_copy(head.node, format);
}

void WeightCatalogue::describe_tied_tables(const Value& whole) {
  for (const Value& node : topological_order(whole)) {
    if (node->op != Op::linear || !coding_of(node->inputs[1]).quantized()) continue;
    const auto found = matrices_.find({node->inputs[1], false});
    if (found != matrices_.end() && !plan_.weights[found->second].input_power)
      describe_inputs(plan_.weights[found->second], node->inputs[0]);
  }
}

void WeightCatalogue::version_estimates(const std::map<int, device::LayerCache>& caches) {
  std::size_t version = std::hash<std::string_view>{}(
      {reinterpret_cast<const char*>(plan_.constants.data()), plan_.constants.size() * sizeof(float)});
  const auto mix = [&](std::int64_t number) { version = version * 1000003 + number; };
  for (const auto& [layer, cache] : caches) mix(cache.head_size);
  for (const device::Kernel& kernel : plan_.kernels) {
    const auto* route = std::get_if<device::Route>(&kernel.operation);
    if (route == nullptr) continue;
    mix(2 * route->routing.chosen + (route->routing.normalize ? 1 : 0));
    if (route->routing.scale != 1) mix(std::bit_cast<std::int32_t>(route->routing.scale));
  }
  // A stage's estimates also follow the weights of other stages.
  for (const Value& node : plan_.nodes) {
    if (node->op != Op::exchange || !plan_.options.shard.is(Split::pipeline)) continue;
    for (const Value& earlier : topological_order(node->get<ir::Exchange>().origin)) {
      if (const auto* constant = earlier->attributes.find<ir::Constant>();
          constant != nullptr && constant->file)
        version = version * 1000003 + std::hash<std::string>{}(constant->file->version());
    }
  }
  for (device::WeightSource& source : plan_.weights) {
    if (source.input_power) source.input_power_version = version;
  }
}

}  // namespace pestle::compiler
