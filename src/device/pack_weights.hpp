// Packing a plan's weights in the host's memory, in whichever layout a back end has.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

#include "base/thread_pool.hpp"
#include "device/host_buffer.hpp"

namespace pestle::device {

/// Gives memory for the next so many bytes of packed weights.
using Place = FunctionRef<std::byte*(std::int64_t bytes)>;

struct Packer {
  std::string_view layout;
  /// Raise it whenever packed bytes would change.
  int version = 0;
  /// Packs a matrix from its first byte to its last, about `batch_bytes` at a time. Quantizing takes the
  /// source's `input_power`.
  void (*pack)(const WeightSource& source, std::span<const double> input_power, std::int64_t batch_bytes,
               ThreadPool& pool, Place place) = nullptr;
};

/// Whether the weights go through the cache. GGUF files and Pestle's own are rearranged about as fast as a
/// copy could be checked, and do not cost their size again on disk unless `PESTLE_KEEP_PACKED` asks for it.
bool keeps_packed_copy(std::span<const WeightSource> sources);

/// Maps the packed weights from the cache, filling it first if need be. Without a usable cache they are
/// packed into memory.
std::unique_ptr<HostBuffer> pack_weights(const Packer& packer, std::span<const WeightSource> sources,
                                         std::int64_t bytes, const std::filesystem::path& cache_directory,
                                         int threads, const Observer& observer);

}  // namespace pestle::device
