#include "loading/device_list.hpp"

#include "base/error.hpp"
#include "base/isa.hpp"
#include "base/topology.hpp"
#include "codegen/simt_source.hpp"
#include "gpu/code/embedded.hpp"
#include "gpu/code/module.hpp"
#include "gpu/driver/runtime_compiler.hpp"

namespace pestle {
namespace {

/// A compiler that loads may still be too old for the device, or too new for its driver.
std::string try_compiler(const gpu::Context& context) {
  const device::Region region{{{.columns = 1}}, {{.op = ir::Op::exp, .operands = {0}, .columns = 1}}};
  codegen::SimtSource source;
  source.add(codegen::SweptRegion(region));
  try {
    gpu::Module::compile(context, gpu::with_headers(source.text()), {});
    return "compiled by " + gpu::RuntimeCompiler(context.platform()).description();
  } catch (const Error& error) {
    return fmt::format("interpreted, since {}", error.what());
  }
}

DeviceListing failure(const std::string& name, std::string_view message) {
  if (message.starts_with(name + ": ")) message.remove_prefix(name.size() + 2);
  return {name, std::string(message)};
}

DeviceListing describe_gpu(const gpu::DeviceName& name) {
  try {
    const gpu::Context& context = gpu::Context::open(name);
    gpu::geometry_of(context);
    const gpu::Properties& properties = context.properties();
    const gpu::MemoryUse memory = context.memory();
    return {name.text,    "",          properties.model,     properties.architecture, properties.processors,
            memory.total, memory.free, try_compiler(context)};
  } catch (const Error& error) {
    return failure(name.text, error.what());
  }
}

}  // namespace

std::vector<DeviceListing> list_devices() {
  const std::uint64_t memory = usable_memory_bytes();
  std::vector<DeviceListing> all{{"cpu", "", "CPU", std::string(name_of(choose_isa("auto"))),
                                  default_thread_count(), memory, std::min(memory, free_memory_bytes()),
                                  "compiled by Pestle"}};
  for (const gpu::Vendor vendor : {gpu::Vendor::nvidia, gpu::Vendor::amd}) {
    const gpu::Platform& platform = gpu::platform_of(vendor);
    try {
      const int count = gpu::Driver(platform).devices;
      for (int ordinal = 0; ordinal < count; ++ordinal)
        all.push_back(describe_gpu(gpu::parse_device(fmt::format("{}:{}", platform.name, ordinal))));
    } catch (const Error& error) {
      all.push_back(failure(platform.name, error.what()));
    }
  }
  for (const gpu::DeviceName& name : gpu::emulated_devices()) all.push_back(describe_gpu(name));
  return all;
}

}  // namespace pestle
