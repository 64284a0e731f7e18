// One matrix's errors move the logits less than rounding the inputs does, whose effect changes with anything
// that comes before it. So the errors are magnified, and the divergence, which grows with their square, is
// scaled back.
#include "quantizer/sensitivity.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/coded_matrix.hpp"
#include "ir/ops.hpp"
#include "quantizer/divergence.hpp"
#include "quantizer/workbench.hpp"

namespace pestle::quantizer {
namespace {

constexpr int probe_bits = 8;

class Prober {
 public:
  Prober(const RoughModel& rough, const engine::Batch& batch, Algebra& algebra)
      : checkpoint_(rough.original),
        rough_tensors_(rough.quantized),
        // The errors are then a little larger than those of 2 bits.
        magnification_(std::ldexp(1.25F, rough.bits - 2)),
        batch_(batch),
        algebra_(algebra),
        bench_(make_bench({rough.config, rough.quantized}, batch, algebra.device())),
        reference_(std::ssize(batch.output_indices), bench_.plan().result.columns) {
    bench_.pack(bench_.all_kernels());
    bench_.resume(batch, 0, {});
    bench_.run(bench_.plan().kernels);
    std::copy_n(bench_.result().data, reference_.values.size(), reference_.values.data());
  }

  std::vector<float> measure(std::span<const Unit> units, const Report& report) {
    std::vector<float> found(units.size());
    Workbench::Snapshot snapshot;
    std::int64_t next = 0;
    for (std::int64_t place = 0; place < bench_.all_kernels().end; ++place) {
      for (const Unit& unit : units) {
        if (!is_read_at(unit, place)) continue;
        // The work that is left shrinks with each layer.
        const double rest = 1 - static_cast<double>(place) / static_cast<double>(bench_.all_kernels().end);
        report(1 - rest * (1 + rest) / 2);
        bench_.resume(batch_, next, snapshot);
        bench_.run(bench_.kernels({std::exchange(next, place), place}));
        snapshot = bench_.snapshot(next);
        found[&unit - units.data()] +=
            static_cast<float>(probe(unit, place)) / (magnification_ * magnification_);
      }
    }
    return found;
  }

 private:
  /// It has room for another copy of any one kernel's weights.
  static Workbench make_bench(const Subject& rough, const engine::Batch& batch, cpu::CpuDevice& device) {
    compiler::Plan plan =
        rough.plan(rough.logits, device, 0, std::ssize(batch.token_ids), std::ssize(batch.output_indices));
    std::int64_t most = 0;
    for (device::Kernel& kernel : plan.kernels) {
      std::int64_t bytes = 0;
      for (const device::WeightMatrix* matrix : matrices_of(kernel))
        bytes += device.packed_bytes(widened(*matrix));
      most = std::max(most, bytes);
    }
    return {device, std::move(plan), most};
  }

  static device::MatrixFormat widened(const device::WeightMatrix& matrix) {
    return {DType::f32, matrix.format.outputs, matrix.format.inputs, matrix.format.gated,
            WeightFormat::rotated(probe_bits)};
  }

  static bool has(const Unit& unit, const ir::Constant& part) {
    return std::ranges::count(unit.names, part.name) > 0;
  }

  bool is_in(const Unit& unit, const device::WeightMatrix& matrix) const {
    return std::ranges::any_of(bench_.source_of(matrix).parts,
                               [&](const ir::Constant& part) { return has(unit, part); });
  }

  bool is_read_at(const Unit& unit, std::int64_t place) const {
    device::Kernel kernel = bench_.plan().kernels[place];
    return std::ranges::any_of(matrices_of(kernel), [&](const auto* matrix) { return is_in(unit, *matrix); });
  }

  /// The rows of the checkpoint that these rows of codes were made from.
  MatrixView original_of(const ir::Constant& part) const {
    const StoredTensor& whole = rough_tensors_.at(part.name);
    MatrixView view = view_of(checkpoint_.at(part.name));
    if (whole.coded->is_transposed) view = view.transposed();
    view.data = view.address((part.coded->codes - whole.coded->codes) / part.coded->row_bytes(), 0);
    return view;
  }

  /// Packs the matrix at `offset`, with the unit's errors magnified.
  device::WeightMatrix pack_magnified(const Unit& unit, const device::WeightMatrix& matrix,
                                      std::int64_t offset) {
    const blas::PackedMatrix rounded = bench_.packed(matrix);
    const std::int64_t inputs = matrix.format.inputs;
    const std::int64_t outputs = matrix.format.outputs;
    OwnedRows weights(rounded.layout.sections * outputs, inputs);
    std::int64_t first = 0;
    for (const ir::Constant& part : bench_.source_of(matrix).parts) {
      const std::optional<MatrixView> original =
          has(unit, part) ? std::optional(original_of(part)) : std::nullopt;
      algebra_.run(part.view.rows, [&](std::int64_t row) {
        const std::int64_t place = first + row;
        float* const values = weights[place];
        unpack_row(rounded, place / outputs * round_up(outputs, blas::panel_width) + place % outputs, values);
        for (std::int64_t i = 0; original && i < inputs; ++i)
          values[i] += magnification_ * (values[i] - original->at(row, i));
      });
      if (original) checkpoint_.at(part.name).file->release_pages();
      first += part.view.rows;
    }
    // The same balance keeps the inputs' rounding about as it was.
    std::vector<double> power(inputs, 1);
    for (std::int64_t i = 0; rounded.layout.quantized() && i < inputs; ++i) {
      const double square = double{rounded.multipliers()[i]} * rounded.multipliers()[i];
      power[i] = 1 / (square * square);
    }
    const device::WeightSource source{
        {widened(matrix), offset},
        {ir::constant(std::move(weights.values), weights.rows)->get<ir::Constant>()}};
    bench_.pack(source, power);
    return source.matrix;
  }

  double probe(const Unit& unit, std::int64_t place) {
    const std::span<const device::Kernel> rest = bench_.kernels({place, bench_.all_kernels().end});
    std::vector<device::Kernel> kernels(rest.begin(), rest.end());
    std::int64_t offset = bench_.plan().weight_bytes;
    for (device::WeightMatrix* matrix : matrices_of(kernels.front())) {
      if (!is_in(unit, *matrix)) continue;
      *matrix = pack_magnified(unit, *matrix, offset);
      offset += algebra_.device().packed_bytes(matrix->format);
    }
    bench_.run(kernels);
    return divergence_of(reference_.read(), bench_.result(), algebra_).mean();
  }

  const TensorMap& checkpoint_;
  const TensorMap& rough_tensors_;
  float magnification_;
  const engine::Batch& batch_;
  Algebra& algebra_;
  Workbench bench_;
  OwnedRows reference_;
};

}  // namespace

std::vector<float> measure_sensitivities(std::span<const Unit> units, const RoughModel& rough,
                                         std::span<const Passage> passages, Algebra& algebra,
                                         const Report& report) {
  const engine::Batch batch = in_batches(passages, std::numeric_limits<std::int32_t>::max()).front();
  return Prober(rough, batch, algebra).measure(units, report);
}

}  // namespace pestle::quantizer
