#include "compiler/choices.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "compiler/schedule.hpp"
#include "ir/descriptor.hpp"
#include "ir/ops.hpp"
#include "ir/print.hpp"

namespace pestle::compiler {
namespace {

using ir::Op;
using ir::Value;

/// Nodes in all the trials together. A count and not a time, so that a graph always gets the same plan.
constexpr std::size_t budget_nodes = 20'000;
/// A core does about a dozen operations on a value in the time that it takes to stream its four bytes.
constexpr double bytes_per_operation = 1.0 / 3;

bool is_in_region(const Value& node, const Value& end, const RegionEnds& ends) {
  const auto found = ends.find(node);
  return found != ends.end() && found->second == end;
}

// Fuse or store: a value that several regions read can be computed again in each.

bool can_recompute(const Value& node, const Usage& usage, const RegionEnds& ends) {
  const auto could_fuse = [&](const Value& user) {
    return ends.contains(user) && user->shape.rows == node->shape.rows;
  };
  const std::span<const Value> users = usage.users(node);
  return is_in_region(node, node, ends) && !users.empty() && std::ranges::all_of(users, could_fuse);
}

Value recompute(const Value& result, const Sites& sites, const RegionEnds& ends) {
  std::map<std::pair<Value, Value>, Value> copies;  // Of a node, for the region with that end.
  const auto copy = [&](const auto& again, const Value& node, const Value& rebuilt,
                        const Value& reader) -> Value {
    Value& known = copies[{node, reader}];
    if (known) return known;
    std::vector<Value> inputs = rebuilt->inputs;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (is_in_region(node->inputs[i], ends.at(node), ends))
        inputs[i] = again(again, node->inputs[i], inputs[i], reader);
    }
    return known = make(node->op, std::move(inputs), node->attributes);
  };
  return rebuild(result, [&](const Value& node, std::vector<Value> inputs) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (sites.contains(node->inputs[i])) inputs[i] = copy(copy, node->inputs[i], inputs[i], ends.at(node));
    }
    return with_inputs(node, std::move(inputs));
  });
}

// Which layout: elementwise work can be done before its values are moved, or after. A move of its inputs may
// cancel another, take fewer values, or let two regions join.

bool is_scalar(const Value& node) { return node->shape == ir::Shape{}; }

bool has_no_layout_of_its_own(const Value& node) {
  const auto is_plain = [&](const Value& input) { return is_scalar(input) || input->shape == node->shape; };
  return is_elementwise(node->op) && !is_scalar(node) && std::ranges::all_of(node->inputs, is_plain);
}

bool can_move_inputs(const Value& node, const Usage& /*usage*/, const RegionEnds& /*ends*/) {
  return (node->op == Op::reshape || node->op == Op::rearrange) && has_no_layout_of_its_own(node->inputs[0]);
}

Value move_inputs(const Value& result, const Sites& sites, const RegionEnds& ends) {
  return rebuild(result, [&](const Value& site, std::vector<Value> site_inputs) {
    if (!sites.contains(site)) return with_inputs(site, std::move(site_inputs));
    std::unordered_map<Value, Value> moved;
    const auto move = [&](const auto& again, const Value& node, const Value& rebuilt) -> Value {
      if (is_scalar(node)) return rebuilt;
      Value& known = moved[node];
      if (known) return known;
      if (!is_in_region(node, site->inputs[0], ends) || !has_no_layout_of_its_own(node)) {
        return known = site->op == Op::reshape ? reshape(rebuilt, site->shape.columns)
                                               : rearrange(rebuilt, site->get<ir::Layout>());
      }
      std::vector<Value> inputs = rebuilt->inputs;
      for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = again(again, node->inputs[i], inputs[i]);
      return known = make(node->op, std::move(inputs), node->attributes);
    };
    return move(move, site->inputs[0], site_inputs[0]);
  });
}

/// Places that look alike, as in the layers of a model, are tried together.
std::string likeness(const Choice& choice, const Value& node, const Usage& usage) {
  std::string text = fmt::format("{} {} {}", choice.name, label(*node), describe(node->shape));
  for (const Value& input : node->inputs)
    text += fmt::format(" <{} {}", name_of(input->op), input->shape.columns);
  for (const Value& user : usage.users(node)) text += fmt::format(" >{}", name_of(user->op));
  return text;
}

struct Trial {
  const Choice* choice = nullptr;
  Sites sites;
};

std::map<std::string, Trial> find_trials(const Usage& usage, const RegionEnds& ends) {
  std::map<std::string, Trial> trials;
  for (const Choice& choice : choices()) {
    for (const Value& node : usage.order()) {
      if (choice.is_open(node, usage, ends))
        trials.try_emplace(likeness(choice, node, usage), &choice).first->second.sites.insert(node);
    }
  }
  return trials;
}

double operations_of(const ir::RegionStep& step) {
  return step.activation == Activation::relu ? 1 : descriptor(step.op).operations;
}

double cost_of_kernel(const Value& kernel, const device::StepSize& size) {
  const auto written = static_cast<double>(bytes_of(kernel, size));
  if (descriptor(kernel->op).reads == ir::Extent::moved_element) return 2 * written;
  double cost = written;
  for (const Value& input : kernel->inputs) cost += static_cast<double>(bytes_of(input, size));
  if (kernel->op != Op::region) return cost;
  for (const ir::RegionStep& step : kernel->get<ir::Region>())
    cost += bytes_per_operation * operations_of(step) * size.count(kernel->shape.rows) * step.columns;
  return cost;
}

/// What a fused graph costs, in bytes: those that its kernels read and write, those that are live at once,
/// and those that memory could move while its regions compute. It does not depend on the machine.
double cost_of(const Value& result, const device::StepSize& size) {
  const Schedule order = schedule(result, size);
  auto cost = static_cast<double>(most_live_bytes(order.lifetimes));
  for (const Value& kernel : order.kernels) cost += cost_of_kernel(kernel, size);
  return cost;
}

}  // namespace

std::span<const Choice> choices() {
  static constexpr std::array all{Choice{"recompute", can_recompute, recompute},
                                  Choice{"move-inputs", can_move_inputs, move_inputs}};
  return all;
}

Value choose_and_fuse(Value result, const device::StepSize& size, RuleCounts& counts) {
  Value fused = fuse_regions(result);
  std::optional<double> least;
  std::set<std::string> rejected;
  std::size_t spent = 0;
  for (bool has_changed = true; has_changed;) {
    has_changed = false;
    const Usage usage(result);
    const RegionEnds ends = assign_regions(usage);
    for (const auto& [look, trial] : find_trials(usage, ends)) {
      if (rejected.contains(look)) continue;
      spent += usage.order().size();
      if (spent > budget_nodes) return fused;
      if (!least) least = cost_of(fused, size);
      Value other = trial.choice->take(result, trial.sites, ends);
      Value other_fused = fuse_regions(other);
      const double cost = cost_of(other_fused, size);
      if (cost >= *least) {
        rejected.insert(look);
        continue;
      }
      counts[trial.choice->name] += static_cast<int>(trial.sites.size());
      least = cost;
      result = std::move(other);
      fused = std::move(other_fused);
      has_changed = true;
      break;
    }
  }
  return fused;
}

}  // namespace pestle::compiler
