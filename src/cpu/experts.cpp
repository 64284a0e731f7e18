#include "cpu/experts.hpp"

#include <algorithm>
#include <numeric>

#include "blas/tile.hpp"
#include "cpu/expert_kernels.hpp"
#include "cpu/linear.hpp"
#include "device/matrix_panels.hpp"

namespace pestle::cpu {
namespace {

/// Routing one score takes about as long as this many values of an elementwise loop.
constexpr std::int64_t values_per_score = 8;
/// A thread that has this many waits for another's last block for a few percent of the time.
constexpr std::int64_t least_blocks_per_thread = 8;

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
            std::max(most.width, mixture->x.columns), std::max(most.inner, mixture->up[0].format.outputs),
            std::max({most.input_room, device::layout_of(mixture->up[0].format).input_room(),
                      device::layout_of(mixture->down[0].format).input_room()})};
  }
  return most;
}

ExpertRunner::ExpertRunner(std::span<const device::Kernel> kernels, int threads)
    : ExpertRunner(needs_of(kernels), threads) {}

ExpertRunner::ExpertRunner(const Needs& needs, int threads)
    : block_rows_(std::min<std::int64_t>(needs.visits, blas::max_block_rows)),
      row_groups_(needs.input_room),
      outer_(needs.visits, needs.width),
      hidden_(std::max(needs.visits, threads * block_rows_), needs.inner),
      input_groups_(std::max(needs.visits, threads * block_rows_) * row_groups_ * sizeof(blas::InputGroup)) {
  routes_.reserve(needs.visits);
  places_.reserve(needs.visits);
  visits_.reserve(needs.visits);
  ends_.reserve(needs.experts);
  blocks_.reserve(needs.experts + needs.visits / blas::max_block_rows);
  products_.reserve(blocks_.capacity());
}

/// The experts' first products, or their second. A block's hidden values and quantized inputs are in the
/// working memory from the row `room` on.
class ExpertRunner::Pass {
 public:
  Pass(const ExpertRunner& runner, const device::Experts& mixture, bool is_up, std::int64_t first_token,
       const Context& context)
      : runner_(runner), mixture_(mixture), is_up_(is_up), first_token_(first_token), context_(context) {}

  /// Puts the inputs of the block's row `row` where its product reads them.
  void prepare(const Block& block, std::int64_t room, std::int64_t row) const {
    const std::int64_t place = block.places.begin + row;
    const blas::PackedMatrix weights = weights_of(block);
    const float* x = is_up_
                         ? context_.row(mixture_.x, first_token_ + runner_.visits_[place] / mixture_.chosen)
                         : runner_.hidden_[room + row];
    if (weights.layout.quantized()) {
      with_isa(context_.isa, [&]<Isa isa> {
        blas::quantize_inputs<isa>(x, weights, groups_at(room) + row * weights.layout.input_room());
      });
    } else if (is_up_) {
      std::copy_n(x, weights.layout.inputs, runner_.outer_[place]);
    }
  }

  blas::Product product(const Block& block, std::int64_t room) const {
    float* const outer = runner_.outer_[block.places.begin];
    float* const hidden = runner_.hidden_[room];
    const std::optional<device::Operand>& biases = is_up_ ? mixture_.up_biases : mixture_.down_biases;
    return {.rows = block.places.size(),
            .x = is_up_ ? outer : hidden,
            .x_stride = (is_up_ ? runner_.outer_ : runner_.hidden_).stride,
            .weights = weights_of(block),
            .bias = biases ? context_.row(*biases, block.expert) : nullptr,
            .activation = is_up_ ? mixture_.activation : Activation::none,
            .clamp = is_up_ ? mixture_.clamp : ClampedGate{},
            .out = is_up_ ? hidden : outer,
            .out_stride = (is_up_ ? runner_.hidden_ : runner_.outer_).stride,
            .groups = groups_at(room),
            .bypasses_cache = context_.bypasses_cache};
  }

  /// One block, on the caller's thread.
  void run(const Block& block, std::int64_t room) const {
    for (std::int64_t row = 0; row < block.places.size(); ++row) prepare(block, room, row);
    blas::multiply_alone(product(block, room), context_.isa);
  }

  /// All the blocks, with each shared among the threads.
  void run_shared(std::vector<blas::Product>& products) const {
    const std::span<const Block> blocks = runner_.blocks_;
    const blas::PackedLayout layout = weights_of(blocks[0]).layout;
    const std::int64_t visits = is_up_ || layout.quantized() ? std::ssize(runner_.visits_) : 0;
    context_.for_rows(visits, layout.inputs, [&](std::int64_t place, int /*thread*/) {
      const Block& block =
          *std::ranges::upper_bound(blocks, place, {}, [](const Block& each) { return each.places.end; });
      prepare(block, block.places.begin, place - block.places.begin);
    });
    products.clear();
    for (const Block& block : blocks) products.push_back(product(block, block.places.begin));
    blas::multiply_together(products, context_.isa, context_.pool);
  }

 private:
  blas::PackedMatrix weights_of(const Block& block) const {
    return matrix_of((is_up_ ? mixture_.up : mixture_.down)[block.expert], context_);
  }
  blas::InputGroup* groups_at(std::int64_t room) const {
    return reinterpret_cast<blas::InputGroup*>(runner_.input_groups_.data()) + room * runner_.row_groups_;
  }

  const ExpertRunner& runner_;
  const device::Experts& mixture_;
  bool is_up_;
  std::int64_t first_token_;
  const Context& context_;
};

void ExpertRunner::run(const device::Experts& mixture, std::int64_t rows, const device::Operand& out,
                       const Context& context) {
  const std::int64_t slabs = ceil_div(rows, blas::slab_rows);
  for (std::int64_t slab = 0; slab < slabs; ++slab) {
    const Range tokens = even_part(rows, slabs, slab);
    const Pass up(*this, mixture, true, tokens.begin, context);
    const Pass down(*this, mixture, false, tokens.begin, context);
    sort_visits(mixture, tokens, context);
    if (blocks_divide_evenly(context.pool.size())) {
      // What passes between the two products then stays in the thread's own cache, and no thread waits.
      context.pool.run(std::ssize(blocks_), [&](std::int64_t index, int thread) {
        up.run(blocks_[index], thread * block_rows_);
        down.run(blocks_[index], thread * block_rows_);
      });
    } else {
      up.run_shared(products_);
      down.run_shared(products_);
    }
    add_results(mixture.chosen, tokens, out, context);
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
  visits_.resize(places_.size());
  for (std::int32_t visit = 0; visit < std::ssize(places_); ++visit) visits_[places_[visit]] = visit;
  blocks_.clear();
  for (std::int32_t expert = 0; expert < std::ssize(ends_); ++expert) {
    const Range own{expert == 0 ? 0 : ends_[expert - 1], ends_[expert]};
    const std::int64_t blocks = ceil_div(own.size(), blas::max_block_rows);
    for (std::int64_t block = 0; block < blocks; ++block) {
      const Range rows = even_part(own.size(), blocks, block);
      blocks_.push_back({expert, {own.begin + rows.begin, own.begin + rows.end}});
    }
  }
}

/// Whether threads that take whole blocks would end at about the same time.
bool ExpertRunner::blocks_divide_evenly(int threads) const {
  std::int64_t largest = 0;
  for (const Block& block : blocks_) largest = std::max(largest, block.places.size());
  if (threads == 1 || (largest == 1 && std::ssize(blocks_) % threads == 0)) return true;
  return largest * threads * least_blocks_per_thread <= std::ssize(visits_);
}

void ExpertRunner::add_results(std::int64_t chosen, Range tokens, const device::Operand& out,
                               const Context& context) const {
  const auto add = with_isa(context.isa, []<Isa isa> { return &add_weighted_rows<isa>; });
  context.for_rows(tokens.size(), chosen * out.columns, [&](std::int64_t row, int /*thread*/) {
    add({outer_[0], outer_.stride, &places_[row * chosen], &routes_[row * chosen], chosen}, out.columns,
        context.row(out, tokens.begin + row));
  });
}

}  // namespace pestle::cpu
