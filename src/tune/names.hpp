// What reports call a plan's operations.
#pragma once

#include <string>
#include <string_view>

#include "ir/node.hpp"

namespace pestle::tune {

/// The same for every layer, such as `linear+silu+gate mlp.gate_proj+up_proj`.
std::string name_of(const ir::Value& operation);

/// With three digits and a metric prefix, such as `12.3 MB` or `450 us`.
std::string with_prefix(double value, std::string_view unit);

}  // namespace pestle::tune
