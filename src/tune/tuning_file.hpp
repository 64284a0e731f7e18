// The tuner's results on disk: one disposable file for each processor, instruction set and number of threads.
#pragma once

#include <filesystem>
#include <vector>

#include "cpu/cpu_device.hpp"
#include "pestle/storage.hpp"

namespace pestle::tune {

std::filesystem::path tuning_file(const std::filesystem::path& cache, const cpu::CpuDevice& device);

/// Empty if there is none. A damaged file is ignored with a warning.
cpu::Tuning read_tuning(const std::filesystem::path& cache, const cpu::CpuDevice& device,
                        const Observer& observer);

/// The file is replaced whole or not at all.
void write_tuning(const std::filesystem::path& file, const cpu::Tuning& tuning);

std::vector<CacheEntry> list_tuning_files(const std::filesystem::path& cache);

}  // namespace pestle::tune
