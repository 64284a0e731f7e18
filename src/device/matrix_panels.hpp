// A matrix as the CPU's panels, from which every back end's layout is made.
#pragma once

#include <atomic>
#include <span>
#include <vector>

#include "blas/packing.hpp"
#include "device/device.hpp"
#include "ir/constant_values.hpp"

namespace pestle::device {

blas::PackedLayout layout_of(const MatrixFormat& format);

/// Whether the source is quantized already, in the format that is wanted, and needs only rearranging.
bool keeps_codes(const WeightSource& source);

class MatrixPanels {
 public:
  /// Quantizing takes the source's `input_power`.
  MatrixPanels(const WeightSource& source, std::span<const double> input_power, ThreadPool& pool);

  const blas::PackedLayout& layout() const { return layout_; }
  /// Empty if the source keeps its codes.
  std::span<const MatrixView> parts() const { return parts_; }
  /// Empty unless it has Pestle's own codes.
  std::span<const float> header() const { return header_; }

  /// Any thread may call it.
  void write(std::int64_t panel, std::byte* out) const;
  /// Throws if stored codes that `write` has read break the format's rules.
  void require_sound() const;

 private:
  void write_as(const blas::PackedLayout& layout, std::int64_t panel, std::byte* out) const;

  const WeightSource& source_;
  blas::PackedLayout layout_;
  std::vector<ir::LoadedMatrix> loaded_;
  std::vector<MatrixView> parts_;
  std::vector<CodedMatrix> coded_;
  std::vector<float> header_;
  mutable std::atomic<const CodedMatrix*> damaged_ = nullptr;
};

}  // namespace pestle::device
