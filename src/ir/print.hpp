#pragma once

#include <string>
#include <string_view>

#include "blas/activation.hpp"
#include "ir/node.hpp"

namespace pestle::ir {

std::string_view name_of(Op op);
std::string_view name_of(Activation activation);

/// The operation with its attributes, such as `linear+bias`.
std::string label(const Node& node);

/// Such as `tokens x 768`.
std::string describe(const Shape& shape);

/// The graph that computes `result`, one node a line: `%3 = linear+bias(%0, %1, %2) : tokens x 768`.
std::string print(const Value& result);

}  // namespace pestle::ir
