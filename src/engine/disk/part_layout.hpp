// Which bytes of its frames a part uses. The others may hold what any earlier sequence left there, and so
// must never reach the disk.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "compiler/plan.hpp"
#include "engine/memory/page_pool.hpp"

namespace pestle::engine {

class PartLayout {
 public:
  struct Extent {
    std::int64_t frame = 0;  ///< Among the part's.
    std::int64_t offset = 0;
    std::int64_t bytes = 0;
  };

  PartLayout(const compiler::Plan& plan, const device::Device& device);

  const std::vector<Extent>& extents(Part part) const { return extents_[static_cast<std::size_t>(part)]; }
  /// 0 for a part that the model does not have.
  std::int64_t bytes(Part part) const;
  std::string describe() const;

 private:
  void add(Part part, Extent extent);

  std::array<std::vector<Extent>, 3> extents_;
};

}  // namespace pestle::engine
