// A plan's fused regions as source code for others to use.
#pragma once

#include <string>
#include <string_view>

#include "compiler/plan.hpp"

namespace pestle {

/// `kernels.cu`, `kernels.hip` or `kernels.py`. Throws unless `language` is `cuda`, `hip` or `triton`.
std::string emitted_file_name(std::string_view language);

/// One file that needs no other. It starts with a list of its kernels, and their operands' shapes.
std::string emit_kernels(const compiler::Plan& plan, std::string_view language);

}  // namespace pestle
