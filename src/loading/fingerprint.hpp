// What the ranks of a split model must agree on.
#pragma once

#include <filesystem>
#include <vector>

#include "comm/job.hpp"
#include "device/device.hpp"
#include "pestle/model.hpp"

namespace pestle {

/// Those options that change a shard or its bits. They are known before any file is read.
std::vector<comm::Setting> describe_options(const LoadOptions& options, const device::Device& device);

/// Digests of the config and the weights, with any adapter, which do not depend on where the files are. Of a
/// large checkpoint, evenly spaced blocks of every tensor are read.
std::vector<comm::Setting> describe_checkpoint(const std::filesystem::path& folder,
                                               const LoadOptions& options);

}  // namespace pestle
