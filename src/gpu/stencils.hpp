// Regions that are weighted sums of each point's neighbours on a 3D grid.
#pragma once

#include <optional>

#include "gpu/binder.hpp"

namespace pestle::gpu {

struct Stencil {
  struct Term {
    int input;
    std::optional<int> weight;  ///< An input that is one number.
  };

  const ir::Shift* grid = nullptr;
  std::int64_t halo = 0;
  std::vector<Term> terms;
};

/// Nothing if the region is anything else, or its halo is wider than a tile can hold. It refers to the
/// region.
std::optional<Stencil> find_stencil(const device::Region& region);

Launcher bind(const Stencil& stencil, const device::Kernel& kernel, Binder& binder);

}  // namespace pestle::gpu
