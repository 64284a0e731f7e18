#include "cpu/experts.hpp"

#include <algorithm>
#include <numeric>

#include "blas/tile.hpp"
#include "cpu/expert_kernels.hpp"
#include "cpu/linear.hpp"

namespace pestle::cpu {
namespace {

/// Routing one score takes about as long as this many values of an elementwise loop.
constexpr std::int64_t values_per_score = 8;

}  // namespace

void run(const device::Route& route, std::int64_t rows, const device::Operand& out, const Context& context) {
  context.for_rows(rows, values_per_score * route.scores.columns, [&](std::int64_t row, int /*thread*/) {
    route_row(std::span<const float>(context.row(route.scores, row), route.scores.columns),
              route.weights ? context.row(*route.weights, row) : nullptr, route.routing,
              context.row(out, row));
  });
}

// An odd number of cache lines keeps a tile's rows in different L1 sets.
ExpertRunner::Rows::Rows(std::int64_t count, std::int64_t columns)
    : stride((ceil_div(columns, 16) | 1) * 16), memory(count * stride * sizeof(float)) {}

ExpertRunner::Needs ExpertRunner::needs_of(std::span<const device::Kernel> kernels) {
  Needs most;
  for (const device::Kernel& kernel : kernels) {
    const auto* mixture = std::get_if<device::Experts>(&kernel.operation);
    if (mixture == nullptr) continue;
    most = {std::max(most.experts, std::ssize(mixture->up)),
            std::max(most.visits, std::min(mixture->max_rows, blas::slab_rows) * mixture->chosen),
            std::max(most.width, mixture->x.columns), std::max(most.inner, mixture->up[0].format.outputs)};
  }
  return most;
}

ExpertRunner::ExpertRunner(std::span<const device::Kernel> kernels) : ExpertRunner(needs_of(kernels)) {}

ExpertRunner::ExpertRunner(const Needs& needs)
    : outer_(needs.visits, needs.width),
      hidden_(needs.visits, needs.inner),
      input_groups_(needs.visits * ceil_div(std::max(needs.width, needs.inner), blas::group_size) *
                    sizeof(blas::InputGroup)) {
  routes_.reserve(needs.visits);
  places_.reserve(needs.visits);
  ends_.reserve(needs.experts);
  products_.reserve(needs.experts + needs.visits / blas::max_block_rows);
}

void ExpertRunner::run(const device::Experts& mixture, std::int64_t rows, const device::Operand& out,
                       const Context& context) {
  const std::int64_t chosen = mixture.chosen;
  const std::int64_t slabs = ceil_div(rows, blas::slab_rows);
  for (std::int64_t slab = 0; slab < slabs; ++slab) {
    const Range tokens = even_part(rows, slabs, slab);
    const auto token_of = [&](std::int64_t visit) -> const float* {
      return context.row(mixture.x, tokens.begin + visit / chosen);
    };
    const auto hidden_of = [&](std::int64_t visit) -> const float* { return hidden_[places_[visit]]; };
    sort_visits(mixture, tokens, context);
    multiply(mixture.up, mixture.activation, token_of, outer_, hidden_, context);
    multiply(mixture.down, Activation::none, hidden_of, hidden_, outer_, context);
    add_results(chosen, tokens, out, context);
  }
}

void ExpertRunner::sort_visits(const device::Experts& mixture, Range tokens, const Context& context) {
  routes_.clear();
  for (std::int64_t token = tokens.begin; token < tokens.end; ++token) {
    for (std::int64_t choice = 0; choice < mixture.chosen; ++choice)
      routes_.push_back(ir::route_at(context.row(mixture.routes, token), mixture.chosen, choice));
  }
  ends_.assign(mixture.up.size(), 0);
  for (const ir::Route& route : routes_) ++ends_[route.expert];
  std::exclusive_scan(ends_.begin(), ends_.end(), ends_.begin(), 0);
  places_.clear();
  for (const ir::Route& route : routes_) places_.push_back(ends_[route.expert]++);
}

void ExpertRunner::multiply(std::span<const device::WeightMatrix> matrices, Activation activation,
                            FunctionRef<const float*(std::int64_t visit)> input_of, const Rows& in,
                            const Rows& out, const Context& context) {
  const blas::PackedLayout layout = matrix_of(matrices[0], context).layout;
  auto* const groups = reinterpret_cast<blas::InputGroup*>(input_groups_.data());
  const auto quantize = with_isa(context.isa, []<Isa isa> { return &blas::quantize_inputs<isa>; });
  if (layout.quantized() || input_of(0) != in[places_[0]]) {
    context.for_rows(std::ssize(routes_), layout.inputs, [&](std::int64_t visit, int /*thread*/) {
      if (layout.quantized()) {
        quantize(input_of(visit), matrix_of(matrices[routes_[visit].expert], context),
                 groups + places_[visit] * layout.groups());
      } else {
        std::copy_n(input_of(visit), layout.inputs, in[places_[visit]]);
      }
    });
  }

  products_.clear();
  for (std::size_t expert = 0; expert < matrices.size(); ++expert) {
    const Range own{expert == 0 ? 0 : ends_[expert - 1], ends_[expert]};
    const std::int64_t blocks = ceil_div(own.size(), blas::max_block_rows);
    for (std::int64_t block = 0; block < blocks; ++block) {
      const Range rows = even_part(own.size(), blocks, block);
      const std::int64_t first = own.begin + rows.begin;
      products_.push_back({.rows = rows.size(),
                           .x = in[first],
                           .x_stride = in.stride,
                           .weights = matrix_of(matrices[expert], context),
                           .activation = activation,
                           .out = out[first],
                           .out_stride = out.stride,
                           .groups = groups + first * layout.groups()});
    }
  }
  blas::multiply_together(products_, context.isa, context.pool);
}

void ExpertRunner::add_results(std::int64_t chosen, Range tokens, const device::Operand& out,
                               const Context& context) const {
  const auto add = with_isa(context.isa, []<Isa isa> { return &add_weighted_row<isa>; });
  context.for_rows(tokens.size(), chosen * out.columns, [&](std::int64_t row, int /*thread*/) {
    for (std::int64_t visit = row * chosen; visit < (row + 1) * chosen; ++visit) {
      add(outer_[places_[visit]], routes_[visit].weight, visit == row * chosen, out.columns,
          context.row(out, tokens.begin + row));
    }
  });
}

}  // namespace pestle::cpu
