#pragma once

#include "comm/mpi.hpp"
#include "comm/ordered_collectives.hpp"

namespace pestle::comm {

/// For the host's memory, through MPI.
class HostCollectives final : public OrderedCollectives {
 public:
  explicit HostCollectives(Mpi& mpi);

  void all_reduce(const float* own, float* sum, std::int64_t count) override;
  void swap_all(std::span<const Swap> swaps, std::int64_t count) override;

 private:
  void copy(const float* from, float* to, std::int64_t count) override;
  void add_in_order(const float* parts, float* sum, std::int64_t count) override;
  std::span<float> scratch() override { return scratch_; }

  Mpi& mpi_;
  Requests requests_;
  std::vector<float> scratch_;
};

}  // namespace pestle::comm
