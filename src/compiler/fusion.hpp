#pragma once

#include "ir/node.hpp"

namespace pestle::compiler {

/// Gathers every elementwise and row operation into regions, whose inner values never leave the L1 cache.
/// A value joins its users' region if they all have the same one, so nothing is computed twice.
ir::Value fuse_regions(const ir::Value& result);

}  // namespace pestle::compiler
