#include "compiler/shares.hpp"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "base/integers.hpp"
#include "ir/descriptor.hpp"
#include "ir/ops.hpp"
#include "ir/ops/attention.hpp"
#include "ir/ops/head_linear.hpp"
#include "ir/ops/linear.hpp"
#include "ir/ops/recurrence.hpp"

namespace pestle::compiler {
namespace {

using ir::Op;
using ir::Value;

std::optional<Grain> merge(const std::optional<Grain>& a, const std::optional<Grain>& b) {
  if (!a || !b || (a->mixer && b->mixer && a->mixer != b->mixer)) return std::nullopt;
  return Grain{std::lcm(a->head_size, b->head_size), a->mixer ? a->mixer : b->mixer};
}

std::optional<Grain> grain_of(const Value& node, const Grains& known) {
  const auto of_input = [&](int index) { return known.at(node->inputs[index]); };
  if (node->op == Op::constant) return node->shape.rows.count == 1 ? std::optional(Grain{}) : std::nullopt;
  if (is_plain_product(node)) return Grain{};
  if (node->op == Op::slice) return of_input(0) == Grain{} ? of_input(0) : std::nullopt;
  if (node->op == Op::gather) return node->inputs[0]->op == Op::constant ? std::nullopt : of_input(0);
  if (node->op == Op::causal_convolution) return of_input(0);
  if (node->op == Op::attention || node->op == Op::recurrence) {
    Grain own{HeadGroups::of(node).head_size, node};
    if (node->op == Op::recurrence) return own;
    // Every rank computes all of a lone key head, in whatever way.
    const bool needs_keys_cut = HeadGroups::of(node).groups > 1;
    const std::optional<Grain> keys = needs_keys_cut ? merge(of_input(1), of_input(2)) : Grain{};
    return merge(merge(own, of_input(0)), keys) == own ? std::optional(own) : std::nullopt;
  }
  if (node->op == Op::head_linear) {
    const std::int64_t heads = std::ssize(head_matrices(*node));
    const std::optional<Grain> x = of_input(0);
    if (!x || node->inputs[0]->shape.columns / heads % x->head_size != 0) return std::nullopt;
    return Grain{node->shape.columns / heads, x->mixer};
  }
  if (const auto head_size = descriptor(node->op).head_size)
    return merge(of_input(0), Grain{head_size(*node)});
  if (!is_elementwise(node->op) || node->shape.columns == 1) return std::nullopt;
  std::optional grain = Grain{};
  for (const Value& input : node->inputs) {
    // A narrower operand repeats along the row.
    grain = merge(
        grain, input->shape.columns == node->shape.columns ? known.at(input) : Grain{input->shape.columns});
  }
  return grain;
}

/// An even share of the heads, if that gives no rank more groups than one must have anyway. Else those of
/// whole groups; or, where there are more ranks than those, some of one's.
Range share_of_heads(const Value& mixer, int rank, int ranks) {
  const HeadGroups all = HeadGroups::of(mixer);
  // Ranks take turns with the larger shares, which evens out their memory.
  const std::int64_t place = (rank + descriptor(mixer->op).layer(*mixer)) % ranks;
  const auto is_compact = [&](int each) {
    const Range heads = even_part(all.groups * all.heads, ranks, each);
    return ceil_div(heads.end, all.heads) - heads.begin / all.heads <= ceil_div(all.groups, ranks);
  };
  if (std::ranges::all_of(std::views::iota(0, ranks), is_compact))
    return even_part(all.groups * all.heads, ranks, place);
  if (all.groups >= ranks) return scaled(even_part(all.groups, ranks, place), all.heads);
  std::int64_t group = 0;
  while (even_part(ranks, all.groups, group).end <= place) ++group;
  const Range sharers = even_part(ranks, all.groups, group);
  return shifted(even_part(all.heads, sharers.size(), place - sharers.begin), group * all.heads);
}

}  // namespace

bool is_plain_product(const Value& node) {
  if (node->op != Op::linear) return false;
  const ir::Linear parts = ir::Linear::of(node);
  return is_stored(parts.weight) && (!parts.bias || parts.bias->op == Op::constant) && !parts.residual;
}

HeadGroups HeadGroups::of(const Value& mixer) {
  const bool attends = mixer->op == Op::attention;
  const std::int64_t key_size =
      attends ? mixer->get<ir::AttentionOptions>().head_size : mixer->get<ir::RecurrenceOptions>().key_size;
  const std::int64_t head_size = attends ? key_size : mixer->shape.columns / mixer->inputs[3]->shape.columns;
  const std::int64_t groups = mixer->inputs[1]->shape.columns / key_size;
  return {groups, mixer->shape.columns / head_size / groups, head_size, key_size};
}

Grains find_grains(const Value& result) {
  Grains grains;
  for (const Value& node : topological_order(result)) grains.emplace(node, grain_of(node, grains));
  return grains;
}

Range share_of_width(std::int64_t width, int rank, int ranks) {
  for (const std::int64_t unit : {64, 16}) {
    const std::int64_t units = ceil_div(width, unit);
    if (units < 8 * ranks && width % (unit * ranks) != 0) continue;
    const Range own = scaled(even_part(units, ranks, rank), unit);
    return {own.begin, std::min(own.end, width)};
  }
  return even_part(width, ranks, rank);
}

Range share_of(const Value& x, const Grain& grain, int rank, int ranks) {
  if (grain == Grain{}) return share_of_width(x->shape.columns, rank, ranks);
  const bool has_mixers_heads = grain.mixer && grain.head_size == HeadGroups::of(grain.mixer).head_size;
  return scaled(has_mixers_heads ? share_of_heads(grain.mixer, rank, ranks)
                                 : even_part(x->shape.columns / grain.head_size, ranks, rank),
                grain.head_size);
}

}  // namespace pestle::compiler
