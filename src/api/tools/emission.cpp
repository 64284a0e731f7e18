#include "api/tools/emission.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.hpp"
#include "codegen/simt_source.hpp"
#include "codegen/triton_source.hpp"
#include "gpu/code/embedded.hpp"
#include "ir/print.hpp"

namespace pestle {
namespace {

/// It leaves out the names of tensors, which are not Pestle's to put in code.
std::string describe_region(const ir::Value& node) {
  std::vector<std::string> inputs;
  inputs.reserve(node->inputs.size());
  for (const ir::Value& input : node->inputs)
    inputs.push_back(fmt::format("x{} {}", inputs.size(), describe(input->shape)));
  return fmt::format("{} of {} gives {}", label(*node), fmt::join(inputs, ", "), describe(node->shape));
}

}  // namespace

std::string emitted_file_name(std::string_view language) {
  if (language == "cuda") return "kernels.cu";
  if (language == "hip") return "kernels.hip";
  if (language == "triton") return "kernels.py";
  reject_argument("kernels cannot be emitted as \"{}\"; choose cuda, hip or triton", language);
}

std::string emit_kernels(const compiler::Plan& plan, std::string_view language) {
  const bool is_triton = emitted_file_name(language).ends_with(".py");
  codegen::SimtSource simt;
  codegen::TritonSource triton;
  std::vector<std::string> lines;
  for (std::size_t index = 0; index < plan.kernels.size(); ++index) {
    const auto* region = std::get_if<device::Region>(&plan.kernels[index].operation);
    if (region == nullptr) continue;
    const codegen::SweptRegion swept(*region);
    const std::string name =
        is_triton ? triton.add(swept, plan.constants) : simt.add(swept).value_or("too large to emit");
    const std::string line =
        fmt::format("{} {}: {}\n", is_triton ? "#" : "//", name, describe_region(plan.nodes[index]));
    if (std::ranges::count(lines, line) == 0) lines.push_back(line);
  }
  return fmt::format("{}{}", fmt::join(lines, ""),
                     is_triton ? triton.text() : gpu::with_headers(simt.text()));
}

}  // namespace pestle
