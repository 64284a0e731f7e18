#pragma once

#include <unordered_map>

#include "compiler/usage.hpp"

namespace pestle::compiler {

/// For each fusable node, the last node of its region.
using RegionEnds = std::unordered_map<ir::Value, ir::Value>;

RegionEnds assign_regions(const Usage& usage);

/// Gathers every elementwise and row operation into regions, whose inner values never leave the L1 cache.
/// A value joins its users' region if they all have the same one, so nothing is computed twice. An array
/// program also gets the copies that its kernels need.
ir::Value fuse_regions(const ir::Value& result);

/// The same, but with a region for each operation.
ir::Value fuse_nothing(const ir::Value& result);

}  // namespace pestle::compiler
