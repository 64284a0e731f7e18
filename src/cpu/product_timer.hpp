#pragma once

#include <vector>

#include "cpu/cpu_device.hpp"
#include "cpu/linear.hpp"

namespace pestle::cpu {

/// Times products of one shape on their real weights. It takes them in turn, so that their weights come
/// from as far away as they do in a model.
class ProductTimer {
 public:
  /// `weights` is the buffer that the kernels' matrices are packed in.
  ProductTimer(CpuDevice& device, const device::Buffer& weights, std::vector<device::Kernel> products,
               std::int64_t max_rows);

  /// For each product, over enough of them to be measurable.
  double seconds(const blas::Blocking& blocking, std::int64_t rows);

 private:
  CpuDevice& device_;
  std::byte* weights_;
  std::vector<device::Kernel> products_;
  PageMemory arena_;
  LinearRunner runner_;
  std::size_t next_ = 0;
};

}  // namespace pestle::cpu
