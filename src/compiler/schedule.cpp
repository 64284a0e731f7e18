#include "compiler/schedule.hpp"

#include <algorithm>
#include <unordered_map>

#include "ir/descriptor.hpp"

namespace pestle::compiler {
namespace {

using ir::Op;
using ir::Value;
using Indices = std::vector<std::size_t>;

Value storage_of(const Value& node) {
  return descriptor(node->op).storage == ir::Storage::view ? storage_of(node->inputs[0]) : node;
}

/// The kernels by number, in the graph's order. The last entry stands for whoever reads the result.
struct Dependencies {
  Dependencies(const Value& result, const device::StepSize& size) {
    std::unordered_map<Value, std::size_t> numbers;
    const auto add = [&](const std::vector<Value>& inputs) {
      sources.emplace_back();
      for (const Value& input : inputs) {
        if (const auto found = numbers.find(storage_of(input)); found != numbers.end())
          sources.back().push_back(found->second);
      }
    };
    for (const Value& node : topological_order(result)) {
      if (!is_kernel(node)) continue;
      add(node->inputs);
      numbers.emplace(node, kernels.size());
      kernels.push_back(node);
      bytes.push_back(bytes_of(node, size));
    }
    add(result->op == Op::results ? result->inputs : std::vector{result});
    if (result->op != Op::results) return;
    for (const std::size_t source : sources.back()) bytes[source] = 0;
  }

  void visit(std::size_t kernel, std::vector<bool>& seen, Indices& order) const {
    for (const std::size_t source : sources[kernel]) {
      if (seen[source]) continue;
      seen[source] = true;
      visit(source, seen, order);
      order.push_back(source);
    }
  }

  /// Each kernel runs straight after its sources, and those in the order in which they are listed.
  Schedule depth_first() const {
    std::vector<bool> seen(kernels.size());
    Indices order;
    visit(kernels.size(), seen, order);
    Schedule schedule;
    Indices times(kernels.size());
    for (const std::size_t kernel : order) {
      const std::size_t now = times[kernel] = schedule.kernels.size();
      for (const std::size_t source : sources[kernel]) schedule.lifetimes[times[source]].last = now;
      schedule.kernels.push_back(kernels[kernel]);
      schedule.lifetimes.push_back({bytes[kernel], now, now});
    }
    return schedule;
  }

  void put_last_first() {
    for (Indices& each : sources) std::ranges::reverse(each);
  }

  /// As Sethi and Ullman number a tree: the source that gives back the most memory when it ends goes first.
  void put_hungriest_first() {
    std::vector<std::int64_t> given_back;
    for (Indices& each : sources) {
      std::ranges::stable_sort(each, std::greater(), [&](std::size_t source) { return given_back[source]; });
      std::int64_t held = 0;
      std::int64_t most = 0;
      for (const std::size_t source : each)
        most = std::max(most, (held += bytes[source]) + given_back[source]);
      if (given_back.size() < bytes.size())
        given_back.push_back(std::max(most - bytes[given_back.size()], held));
    }
  }

  std::vector<Value> kernels;
  std::vector<std::int64_t> bytes;
  std::vector<Indices> sources;
};

}  // namespace

bool is_kernel(const Value& node) { return descriptor(node->op).storage == ir::Storage::computed; }

std::int64_t bytes_of(const Value& node, const device::StepSize& size) {
  return size.count(node->shape.rows) * node->shape.columns * size_of(node->type);
}

Schedule schedule(const Value& result, const device::StepSize& size) {
  Dependencies dependencies(result, size);
  Schedule best = dependencies.depth_first();
  for (const auto reorder : {&Dependencies::put_last_first, &Dependencies::put_hungriest_first}) {
    (dependencies.*reorder)();
    Schedule other = dependencies.depth_first();
    other.is_reordered = true;
    if (most_live_bytes(other.lifetimes) < most_live_bytes(best.lifetimes)) best = std::move(other);
  }
  return best;
}

}  // namespace pestle::compiler
