#pragma once

#include <filesystem>
#include <memory>
#include <span>

#include "base/thread_pool.hpp"
#include "cpu/host_buffer.hpp"

namespace pestle::cpu {

/// Maps the packed weights from the cache, filling it first if need be. Without a usable cache they are
/// packed into memory.
std::unique_ptr<HostBuffer> pack_weights(std::span<const device::WeightSource> sources, std::int64_t bytes,
                                         const std::filesystem::path& cache_directory, int threads,
                                         const Observer& observer);

}  // namespace pestle::cpu
