// Kernels on a device: embedded ones, or ones that are compiled when they are first needed and then cached.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "gpu/driver/queue.hpp"
#include "gpu/kernels/units.hpp"
#include "pestle/storage.hpp"

namespace pestle::gpu {

class Module {
 public:
  /// Every kernel of kernels/all.cpp. They are compiled if none of the embedded code suits the device.
  static Module precompiled(const Context& context, const std::filesystem::path& cache_directory);
  /// `source` includes nothing. An empty directory means no cache.
  static Module compile(const Context& context, const std::string& source,
                        const std::filesystem::path& cache_directory);

  template <class Arguments>
  Function<Arguments> function(const std::string& name, int threads = block_threads) const {
    return {find(name), threads};
  }

 private:
  /// A zero byte follows `code`.
  Module(const Context& context, const char* code);

  Handle find(const std::string& name) const;

  const Context* context_;
  Owned handle_;
};

/// Throws if the device is not supported.
Geometry geometry_of(const Context& context);

std::vector<CacheEntry> list_code_cache(const std::filesystem::path& cache_directory);

}  // namespace pestle::gpu
