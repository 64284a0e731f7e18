#include "tune/names.hpp"

#include <fmt/core.h>

#include <array>
#include <set>

#include "ir/ops.hpp"
#include "ir/print.hpp"

namespace pestle::tune {
namespace {

/// `model.layers.3.mlp.up_proj.weight` gives `mlp.up_proj`.
std::string_view within_layer(std::string_view tensor) {
  if (tensor.ends_with(".weight")) tensor = tensor.substr(0, tensor.rfind('.'));
  for (std::string_view rest = tensor; rest.find('.') != std::string_view::npos;) {
    const bool is_index = rest.find_first_not_of("0123456789") == rest.find('.');
    rest.remove_prefix(rest.find('.') + 1);
    if (is_index) tensor = rest;
  }
  return tensor;
}

std::string name_of_weights(const ir::Value& matrix) {
  std::string names;
  std::set<std::string> seen;  // Several parts may be rows of one tensor.
  for (const ir::Constant& part : parts_of(matrix)) {
    const std::string_view name = within_layer(part.name);
    if (name.empty() || !seen.insert(part.name).second) continue;
    names += names.empty() ? fmt::format(" {}", name) : fmt::format("+{}", name.substr(name.rfind('.') + 1));
  }
  return names;
}

}  // namespace

std::string name_of(const ir::Value& operation) {
  if (operation->op != ir::Op::linear && operation->op != ir::Op::gather) return label(*operation);
  const ir::Value& matrix = operation->inputs[operation->op == ir::Op::linear ? 1 : 0];
  return label(*operation) +
         (matrix->op == ir::Op::quantize || is_stored(matrix) ? name_of_weights(matrix) : "");
}

std::string with_prefix(double value, std::string_view unit) {
  constexpr std::array prefixes{"n", "u", "m", "", "k", "M", "G", "T", "P"};
  if (!(value > 0)) return fmt::format("0 {}", unit);
  std::size_t prefix = 0;
  for (value *= 1e9; value >= 999.5 && prefix + 1 < prefixes.size(); ++prefix) value /= 1000;
  const int decimals = value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
  return fmt::format("{:.{}f} {}{}", value, decimals, prefixes.at(prefix), unit);
}

}  // namespace pestle::tune
