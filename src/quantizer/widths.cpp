#include "quantizer/widths.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "compiler/rules.hpp"
#include "ir/descriptor.hpp"
#include "ir/ops.hpp"

namespace pestle::quantizer {
namespace {

/// A bit less has four times the squared error. At 8 bits, the inputs' own rounding adds as much again.
double relative_error(int bits) { return bits == 8 ? std::ldexp(1, -15) : std::ldexp(1, -2 * bits); }

int next_width(int bits) { return bits == 6 ? 8 : bits + 1; }

/// The mean width of the layers' codes. No width is less than 3, so `q3` needs more room to choose in.
double mean_width(int bits) { return bits == 3 ? 3.25 : bits + 0.0625; }

std::set<std::string> quantized_names(const compiler::Plan& plan) {
  std::set<std::string> names;
  for (const device::WeightSource& source : plan.weights) {
    for (const ir::Constant& part : source.parts) {
      if (source.matrix.format.is_rounded() && part.file) names.insert(part.name);
    }
  }
  // A stored tensor has one set of inputs, and the heads' matrices have one each.
  for (const ir::Value& node : plan.nodes) {
    if (node->op != ir::Op::head_linear) continue;
    for (const ir::Constant& part : parts_of(node->inputs[1])) names.erase(part.name);
  }
  return names;
}

}  // namespace

std::vector<Unit> find_units(const Subject& subject, const TensorMap& checkpoint,
                             const compiler::Plan& teacher) {
  // The last stage of rules joins products such as Q, K and V, and only those of one width.
  ir::Value graph = subject.hidden;
  compiler::RuleCounts counts;
  for (const auto& stage : std::span(compiler::rule_stages()).first(compiler::rule_stages().size() - 1))
    graph = rewrite(graph, stage, counts);

  std::set<std::string> left = quantized_names(teacher);
  std::vector<Unit> units;
  for (const ir::Value& node : topological_order(graph)) {
    for (const ir::Value& matrix : weights_of(*node)) {
      Unit unit;
      for (const ir::Constant& part : parts_of(matrix)) {
        if (left.erase(part.name) == 0) continue;
        const MatrixView whole = whole_tensor(part, checkpoint).view;
        unit.names.push_back(part.name);
        unit.weights += whole.rows * whole.columns;
      }
      if (!unit.names.empty()) units.push_back(std::move(unit));
    }
  }
  return units;
}

Widths even_widths(std::span<const Unit> units, const Subject& subject, const compiler::Plan& teacher,
                   int bits) {
  const int table_bits = bits < 6 ? 6 : 8;
  Widths widths{{subject.head.name, table_bits}};
  for (const std::string& name : quantized_names(teacher)) widths[name] = table_bits;
  for (const Unit& unit : units) {
    for (const std::string& name : unit.names) widths[name] = bits;
  }
  return widths;
}

void share_out_bits(std::span<const Unit> units, int bits, Widths& widths) {
  const int least = std::max(bits - 1, 3);
  std::vector<int> chosen(units.size(), least);
  std::int64_t layer_weights = 0;
  for (const Unit& unit : units) layer_weights += unit.weights;
  double left = (mean_width(bits) - least) * static_cast<double>(layer_weights);
  const auto cost = [&](std::size_t i) {
    return static_cast<double>((next_width(chosen[i]) - chosen[i]) * units[i].weights);
  };
  while (true) {
    std::optional<std::size_t> best;
    double best_yield = -1;
    for (std::size_t i = 0; i < units.size(); ++i) {
      if (chosen[i] == 8 || cost(i) > left) continue;
      const double gain = relative_error(chosen[i]) - relative_error(next_width(chosen[i]));
      if (const double yield = units[i].sensitivity * gain / cost(i); yield > best_yield) {
        best = i;
        best_yield = yield;
      }
    }
    if (!best) break;
    left -= cost(*best);
    chosen[*best] = next_width(chosen[*best]);
  }
  for (std::size_t i = 0; i < units.size(); ++i) {
    for (const std::string& name : units[i].names) widths[name] = chosen[i];
  }
}

}  // namespace pestle::quantizer
