#include <fmt/core.h>

#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/json_output.hpp"
#include "gpu/code/resources.hpp"
#include "loading/device_list.hpp"

namespace pestle::cli {
namespace {

void print_devices(bool json) {
  std::vector<JsonText> usable;
  std::vector<JsonText> missing;
  for (const DeviceListing& each : list_devices()) {
    if (!each.problem.empty()) {
      missing.push_back(JsonText::object({{"device", each.device}, {"reason", each.problem}}));
      if (!json) print(fmt::format("{:<15}{}\n", each.device, each.problem));
      continue;
    }
    usable.push_back(JsonText::object({{"device", each.device},
                                       {"model", each.model},
                                       {"isa", each.target},
                                       {"processors", each.processors},
                                       {"memory_bytes", each.memory_bytes},
                                       {"free_bytes", each.free_bytes},
                                       {"regions", each.regions}}));
    if (json) continue;
    print(fmt::format("{:<15}{}: {}, {} processors, {} of {} free; fused regions are {}\n", each.device,
                      each.model, each.target, each.processors, format_bytes(each.free_bytes),
                      format_bytes(each.memory_bytes), each.regions));
  }
  if (json) print_json({{"devices", JsonText::array(usable)}, {"unavailable", JsonText::array(missing)}});
}

void print_kernels(bool json) {
  constexpr auto columns = "{:<9}{:<19}{:>10}{:>8}{:>8}{:>7}{:>11}\n";
  std::string table =
      fmt::format(columns, "target", "kernel", "registers", "LDS", "spills", "stack", "occupancy");
  std::vector<JsonText> kernels;
  for (const gpu::KernelResources& each : gpu::embedded_resources()) {
    table += fmt::format(columns, each.target, each.kernel, each.registers, each.lds_bytes, each.spill_bytes,
                         each.stack_bytes, fmt::format("{:.0f}%", 100 * each.occupancy));
    kernels.push_back(JsonText::object({{"target", each.target},
                                        {"kernel", each.kernel},
                                        {"registers", each.registers},
                                        {"lds_bytes", each.lds_bytes},
                                        {"spill_bytes", each.spill_bytes},
                                        {"scalar_spills", each.scalar_spills},
                                        {"stack_bytes", each.stack_bytes},
                                        {"occupancy", each.occupancy}}));
  }
  if (json) return print_json({{"kernels", JsonText::array(kernels)}});
  if (kernels.empty())
    return note("this build has no machine code for GPUs: that takes clang 19, and lld or ptxas");
  print(table);
}

}  // namespace

void execute(const DevicesCommand& command) {
  command.kernels ? print_kernels(command.json) : print_devices(command.json);
}

}  // namespace pestle::cli
