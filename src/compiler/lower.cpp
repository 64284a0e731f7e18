#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/error.hpp"
#include "compiler/arena.hpp"
#include "compiler/compile.hpp"
#include "compiler/quantization.hpp"
#include "compiler/schedule.hpp"
#include "compiler/weight_catalogue.hpp"
#include "ir/descriptor.hpp"
#include "ir/interpreter.hpp"
#include "ir/ops.hpp"
#include "ir/ops/attention.hpp"
#include "ir/ops/experts.hpp"
#include "ir/ops/head_linear.hpp"
#include "ir/ops/linear.hpp"
#include "ir/print.hpp"

namespace pestle::compiler {
namespace {

using device::Operand;
using device::Space;
using ir::Op;
using ir::Value;

constexpr std::int64_t value_bytes = 4;
constexpr std::int64_t line_values = 16;
constexpr std::int64_t line_bytes = line_values * value_bytes;
constexpr std::int64_t least_padded_columns = 256;

/// Rows start on cache lines, and an odd number of lines apart so that a tile's rows fall in different L1
/// sets.
std::int64_t padded_stride(std::int64_t columns) {
  return (ceil_div(columns, line_values) | 1) * line_values;
}

/// With them, those that are written flat, and those whose rows are too short to be worth padding.
std::unordered_set<Value> values_read_flat(const Value& results) {
  std::unordered_set<Value> values;
  for (const Value& node : topological_order(results)) {
    if (descriptor(node->op).reads_flat) values.insert({node, node->inputs[0]});
    if (node->shape.columns < least_padded_columns) values.insert(node);
  }
  return values;
}

/// To the caller, or between ranks.
std::unordered_set<Value> values_handed_on(const Value& result, const std::vector<Value>& kernels) {
  std::unordered_set values{result};
  for (const Value& node : kernels) {
    if (node->op != Op::exchange) continue;
    values.insert(node);
    if (!node->inputs.empty()) values.insert(node->inputs[0]);
  }
  return values;
}

InputLayout lay_out_inputs(const ir::Signature& signature, const PlanOptions& options) {
  std::int64_t bytes = 0;
  const auto array = [&](std::int64_t rows, std::int64_t columns) {
    const Operand operand{Space::inputs, bytes, columns, columns};
    bytes += round_up(rows * columns * value_bytes, line_bytes);
    return operand;
  };
  InputLayout layout;
  for (const ir::Input input : signature.inputs)
    layout.lists[input] = array(options.largest_step().count(declaration(input).rows), 1);
  layout.features = array(options.max_tokens, signature.feature_columns);
  layout.paging = {array(options.max_tokens, sizeof(device::Segment) / value_bytes), array(0, 1)};
  return layout;
}

class Lowering {
 public:
  Lowering(const Value& result, const device::Device& device, const PlanOptions& options) : device_(device) {
    plan_.options = options;
    const ir::Signature signature(result);
    plan_.inputs = lay_out_inputs(signature, options);
    const bool is_model = result->op != Op::results;
    if (is_model && !is_kernel(result))
      fail("a graph's result must be computed, not a {}", name_of(result->op));
    Schedule order = schedule(result, options.largest_step());
    if (order.is_reordered) plan_.rule_counts["reorder"] = 1;
    std::vector<Value>& kernels = order.kernels;
    plan_.lifetimes = std::move(order.lifetimes);
    plan_.optimized = result;
    if (!is_model) {
      for (const Value& each : signature.outputs) place_array(each);
    }
    const Value& logits = options.shard.is(Split::tensor) ? own_part(result) : result;
    const Value head = options.gives_logits ? output_head(logits) : nullptr;
    if (head) keep_to_the_end(head->inputs[0], kernels);
    place_values(kernels, is_model ? values_handed_on(result, kernels) : values_read_flat(result));
    place_caches();
    for (const Value& node : kernels)
      plan_.kernels.push_back({operation(node), node->shape.rows, operand(node), name_of(node->op)});
    if (is_model) plan_.result = operand(result);
    plan_.nodes = std::move(kernels);
    if (logits->op == Op::linear && device.traits().is_host && !options.whole_sequences)
      weights_.add_screen(product_of(logits));
    if (head && device.traits().is_host) weights_.add_scan(product_of(head));
    if (head && !options.shard.is(Split::tensor)) plan_.head = product_of(head).kernel;
    if (options.shard.is(Split::pipeline) && result->op == Op::exchange)
      weights_.describe_tied_tables(result->get<ir::Exchange>().origin);
    weights_.version_estimates(caches_.layers);
  }

  Plan take() { return std::move(plan_); }

 private:
  void keep_to_the_end(const Value& node, const std::vector<Value>& kernels) {
    if (const auto found = std::ranges::find(kernels, node); found != kernels.end())
      plan_.lifetimes[found - kernels.begin()].last = kernels.size() - 1;
  }

  WeightCatalogue::Product product_of(const Value& node) {
    const auto place = std::ranges::find(plan_.nodes, node) - plan_.nodes.begin();
    return {node, std::get<device::Linear>(plan_.kernels[place].operation)};
  }

  Operand place_array(const Value& node) {
    const auto index = static_cast<int>(plan_.array_bytes.size());
    plan_.array_bytes.push_back(node->shape.count() * value_bytes);
    return operands_[node] = {Space::array, 0, node->shape.columns, node->shape.columns, index};
  }

  void place_values(const std::vector<Value>& kernels, const std::unordered_set<Value>& unpadded) {
    for (std::size_t i = 0; i < kernels.size(); ++i) {
      const auto [rows, columns] = kernels[i]->shape;
      const std::int64_t stride = unpadded.contains(kernels[i]) ? columns : padded_stride(columns);
      if (!operands_.emplace(kernels[i], Operand{Space::arena, 0, stride, columns}).second) continue;
      plan_.lifetimes[i].bytes =
          round_up(plan_.options.largest_step().count(rows) * stride * value_bytes, line_bytes);
      if (!plan_.options.reuses_memory) plan_.lifetimes[i].last = kernels.size() - 1;
    }
    const ArenaLayout layout = plan_arena(plan_.lifetimes);
    for (std::size_t i = 0; i < kernels.size(); ++i) {
      if (Operand& place = operands_.at(kernels[i]); place.space == Space::arena)
        place.offset = layout.offsets[i];
    }
    plan_.arena_bytes = layout.bytes;
  }

  void place_caches() {
    const PlanOptions& options = plan_.options;
    if (options.whole_sequences) return;
    plan_.page_shape = options.page_shape
                           ? *options.page_shape
                           : page_shape_for({&plan_.optimized, 1}, device_, options.cache_type);
    caches_ = lay_out_cache(plan_.optimized, plan_.page_shape, device_, options.cache_type);
    plan_.page_bytes = plan_.page_shape.groups() * caches_.frame_bytes;
  }

  /// Whole sequences have no frames, and start from zero.
  device::LayerState state_of(const Value& node) {
    device::LayerState state = caches_.states[{descriptor(node->op).layer(*node), node->op}];
    state.paging = plan_.inputs.paging;
    return state;
  }

  Operand operand(const Value& node) {
    if (const auto known = operands_.find(node); known != operands_.end()) return known->second;
    if (node->op == Op::input) return plan_.inputs.lists.at(node->get<ir::Input>());
    if (node->op == Op::features) return plan_.inputs.features;
    if (node->op == Op::argument) {
      plan_.arguments.push_back(node->get<std::shared_ptr<const ir::Argument>>());
      return place_array(node);
    }
    if (node->op == Op::shift) return operand(node->inputs[0]);
    if (node->op == Op::reshape) {
      Operand view = operand(node->inputs[0]);
      view.stride = view.columns = node->shape.columns;
      return view;
    }
    if (node->op == Op::slice) {
      Operand view = operand(node->inputs[0]);
      view.offset += node->get<Range>().begin * value_bytes;
      view.columns = node->shape.columns;
      return view;
    }
    const std::int64_t columns = node->shape.columns;
    const Operand placed{Space::constants, std::ssize(plan_.constants) * value_bytes,
                         node->shape.rows.count == 1 ? 0 : columns, columns};
    std::ranges::copy(interpret(node), std::back_inserter(plan_.constants));
    plan_.constants.resize(round_up(std::ssize(plan_.constants), line_values));
    return operands_[node] = placed;
  }

  /// An input with one row repeats it.
  std::vector<Operand> broadcast_operands(const Value& node) {
    std::vector<Operand> operands;
    for (const Value& input : node->inputs) {
      operands.push_back(operand(input));
      if (input->shape.rows != node->shape.rows) operands.back().stride = 0;
    }
    return operands;
  }

  std::optional<Operand> optional_operand(const Value& node) {
    return node ? std::optional(operand(node)) : std::nullopt;
  }

  device::Operation operation(const Value& node) {
    const std::vector<Value>& in = node->inputs;
    switch (node->op) {
      case Op::gather:
        if (const auto* rows = node->attributes.find<Range>())
          return device::Embed{weights_.table(in[0]), operand(in[1]), rows->begin};
        if (in[0]->op == Op::constant || in[0]->op == Op::quantize)
          return device::Embed{weights_.table(in[0]), operand(in[1])};
        return device::Gather{operand(in[0]), operand(in[1]), in[0]->shape.rows};
      case Op::linear: {
        const ir::Linear parts = ir::Linear::of(node);
        return device::Linear{operand(parts.x), weights_.product(parts), optional_operand(parts.bias),
                              parts.activation, optional_operand(parts.residual)};
      }
      case Op::head_linear:
        return device::HeadLinear{operand(in[0]), weights_.add_heads(node),
                                  node->get<ir::HeadLinearOptions>().keeps_rest};
      case Op::region: {
        device::Region region{broadcast_operands(node), node->get<ir::Region>()};
        for (int i = 0; i < std::ssize(in); ++i) {
          if (in[i]->op == Op::shift) region.shifts.emplace(i, in[i]->get<ir::Shift>());
        }
        return region;
      }
      case Op::rearrange: return device::Rearrange{operand(in[0]), node->get<ir::Layout>().simplified()};
      case Op::join: return device::Join{broadcast_operands(node)};
      case Op::matmul: return device::Matmul{operand(in[0]), operand(in[1]), node->get<ir::Batches>().count};
      case Op::reduce: return device::Reduce{operand(in[0]), node->get<ir::Reduction>()};
      case Op::rope:
        return device::Rope{operand(in[0]), operand(in[1]), operand(in[2]), node->get<ir::RopeOptions>()};
      case Op::scale_heads: return device::ScaleHeads{operand(in[0]), operand(in[1])};
      case Op::attention: {
        const auto& options = node->get<ir::AttentionOptions>();
        if (!options.causal || plan_.options.whole_sequences) {
          const bool may_round = plan_.options.bits() < 16 && !options.causal && !sinks_of(*node);
          return device::FullAttention{operand(in[0]),
                                       operand(in[1]),
                                       operand(in[2]),
                                       options.scale,
                                       options.head_size,
                                       plan_.inputs.paging.segments,
                                       options.causal,
                                       options.window,
                                       optional_operand(sinks_of(*node)),
                                       optional_operand(position_bias_of(*node)),
                                       may_round ? plan_.options.max_tokens : 0};
        }
        return device::Attention{
            operand(in[0]),
            operand(in[1]),
            operand(in[2]),
            options.scale,
            caches_.layers.at(options.layer),
            plan_.inputs.paging,
            options.window,
            optional_operand(sinks_of(*node)),
            optional_operand(position_bias_of(*node)),
            optional_operand(options.looks_ahead ? input(ir::Input::lookaheads) : nullptr)};
      }
      case Op::attend_again: {
        const auto& options = in[1]->get<ir::AttentionOptions>();
        return device::Attention{.queries = operand(in[0]),
                                 .scale = options.scale,
                                 .cache = caches_.layers.at(options.layer),
                                 .paging = plan_.inputs.paging,
                                 .window = options.window,
                                 .query_tokens = operand(in[2])};
      }
      case Op::keep_source:
        return device::Attention{.keys = operand(in[0]),
                                 .values = operand(in[1]),
                                 .cache = caches_.layers.at(node->get<ir::AttentionOptions>().layer),
                                 .paging = plan_.inputs.paging};
      case Op::attend_to_source: {
        const auto& options = node->get<ir::AttentionOptions>();
        return device::Attention{.queries = operand(in[0]),
                                 .scale = options.scale,
                                 .cache = caches_.layers.at(options.layer),
                                 .paging = plan_.inputs.paging};
      }
      case Op::causal_convolution:
        return device::CausalConvolution{operand(in[0]),
                                         operand(in[1]),
                                         optional_operand(in.size() > 2 ? in[2] : nullptr),
                                         in[1]->shape.rows.count,
                                         node->get<ir::ConvolutionOptions>().activation,
                                         state_of(node)};
      case Op::recurrence: {
        const auto& [layer, key_size, corrects] = node->get<ir::RecurrenceOptions>();
        return device::Recurrence{operand(in[0]), operand(in[1]), operand(in[2]), operand(in[3]),
                                  operand(in[4]), key_size,       corrects,       state_of(node)};
      }
      case Op::route:
        return device::Route{operand(in[0]), optional_operand(in.size() > 1 ? in[1] : nullptr),
                             node->get<ir::Routing>()};
      case Op::experts: {
        const ir::Gating gating = gating_of(*node);
        device::Experts kernel{.x = operand(in[0]),
                               .routes = operand(in[1]),
                               .chosen = chosen_count(*node),
                               .activation = gating.activation,
                               .max_rows = plan_.options.largest_step().count(node->shape.rows),
                               .clamp = gating.clamp,
                               .up_biases = optional_operand(gating.up_biases),
                               .down_biases = optional_operand(gating.down_biases)};
        weights_.add_experts(node, kernel);
        return kernel;
      }
      case Op::exchange: {
        const auto& [kind, peer, origin] = node->get<ir::Exchange>();
        return device::Exchange{kind, peer, operand(kind == ir::Exchange::Kind::receive ? node : in[0])};
      }
      case Op::pool:
        return device::Pool{operand(in[0]), operand(in[1]), plan_.inputs.paging.segments,
                            node->get<std::vector<ir::Pooling>>()};
        // clang-format off
      case Op::input: case Op::features: case Op::argument: case Op::constant: case Op::results:
      case Op::transpose: case Op::stack: case Op::slice: case Op::quantize: case Op::reshape: case Op::shift:
      case Op::add: case Op::subtract: case Op::multiply: case Op::divide: case Op::maximum: case Op::minimum:
      case Op::abs: case Op::sqrt: case Op::exp: case Op::log: case Op::sin: case Op::cos: case Op::activate:
      case Op::to_float: case Op::row_sum: case Op::row_max: case Op::head_sum: break;
        // clang-format on
    }
    fail("there is no kernel for {} of {}", name_of(node->op), describe(node->shape));
  }

  const device::Device& device_;
  Plan plan_;
  WeightCatalogue weights_{plan_, device_};
  std::unordered_map<Value, Operand> operands_;
  CacheLayout caches_;
};

}  // namespace

Plan lower(const Value& result, const device::Device& device, const PlanOptions& options) {
  return Lowering(result, device, options).take();
}

}  // namespace pestle::compiler
