#include "tune/explanation.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "codegen/lower_region.hpp"
#include "cpu/shifted_rows.hpp"
#include "formats/json_text.hpp"
#include "ir/print.hpp"
#include "tune/names.hpp"

namespace pestle::tune {
namespace {

std::vector<ir::Value> operations_of(const ir::Value& graph) {
  std::vector<ir::Value> nodes = topological_order(graph);
  std::erase_if(nodes,
                [](const ir::Value& node) { return node->inputs.empty() || node->op == ir::Op::results; });
  return nodes;
}

std::int64_t unplanned_bytes(const compiler::Plan& plan) {
  std::int64_t bytes = 0;
  for (const compiler::Lifetime& value : plan.lifetimes) bytes += value.bytes;
  return bytes;
}

/// In the order in which each first appears.
std::string count_alike(const std::vector<ir::Value>& operations) {
  std::vector<std::pair<std::string, int>> counts;
  for (const ir::Value& node : operations) {
    const std::string line = fmt::format("{:<18} {}", describe(node->shape), name_of(node));
    const auto found = std::ranges::find(counts, line, &std::pair<std::string, int>::first);
    ++(found == counts.end() ? counts.emplace_back(line, 0) : *found).second;
  }
  std::string text;
  for (const auto& [line, count] : counts) text += fmt::format("{:>6}  {}\n", count, line);
  return text;
}

std::string list_loops(const compiler::Plan& plan) {
  std::string text;
  std::set<std::string> listed;
  for (std::size_t index = 0; index < plan.kernels.size(); ++index) {
    const auto* region = std::get_if<device::Region>(&plan.kernels[index].operation);
    const auto loops = region != nullptr && cpu::can_shift_in_code(*region)
                           ? codegen::lower_region(*region, plan.kernels[index].out)
                           : std::nullopt;
    if (loops && listed.insert(print(*loops)).second)
      text += fmt::format("\nLoops of kernel {}, {}\n{}", index, name_of(plan.nodes[index]), print(*loops));
  }
  return text;
}

std::string list_places(const compiler::Plan& plan) {
  std::string text =
      fmt::format("\n{:>6} {:>9} {:>12} {:>12}  operation\n", "kernel", "last use", "offset", "bytes");
  for (std::size_t index = 0; index < plan.kernels.size(); ++index) {
    text +=
        fmt::format("{:>6} {:>9} {:>12} {:>12}  {}\n", index, plan.lifetimes[index].last,
                    plan.kernels[index].out.offset, plan.lifetimes[index].bytes, name_of(plan.nodes[index]));
  }
  return text;
}

}  // namespace

std::string explain(const ir::Value& graph, const compiler::Plan& plan, bool full) {
  const std::vector<ir::Value> written = operations_of(graph);
  std::string text = fmt::format("As written: {} operations\n{}\nRules that fired\n", written.size(),
                                 full ? print(graph) : count_alike(written));
  for (const auto& [rule, count] : plan.rule_counts) text += fmt::format("{:>6}  {}\n", count, rule);
  text += fmt::format("\nRewritten and fused: {} kernels\n{}", plan.kernels.size(),
                      full ? print(plan.optimized) + list_loops(plan) : count_alike(plan.nodes));
  text += graph->op == ir::Op::results
              ? "\nMemory, besides the inputs and outputs\n"
              : fmt::format("\nMemory for a step of {} tokens\n", plan.options.max_tokens);
  const auto row = [&](std::int64_t bytes, std::string_view meaning) {
    text += fmt::format("{:>9}  {}\n", with_prefix(static_cast<double>(bytes), "B"), meaning);
  };
  row(plan.arena_bytes, "the arena");
  row(most_live_bytes(plan.lifetimes), "the most that is in use at once");
  row(unplanned_bytes(plan), "if no place were reused");
  return full ? text + list_places(plan) : text;
}

std::string explain_as_json(const ir::Value& graph, const compiler::Plan& plan) {
  const std::vector<JsonText::Field> rules(plan.rule_counts.begin(), plan.rule_counts.end());
  return JsonText::object({{"ops_before", operations_of(graph).size()},
                           {"ops_after", plan.kernels.size()},
                           {"rules", JsonText::object(rules)},
                           {"arena_bytes", plan.arena_bytes},
                           {"live_bytes", most_live_bytes(plan.lifetimes)},
                           {"unplanned_bytes", unplanned_bytes(plan)}})
      .text();
}

}  // namespace pestle::tune
