#include "quantizer/calibration.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "blas/product.hpp"
#include "formats/coded_tensors.hpp"
#include "quantizer/rounding.hpp"

namespace pestle::quantizer {
namespace {

/// Tensors with the same inputs, and what those have been so far.
struct Watched {
  std::vector<ir::Constant> tensors;
  InputMoments moments;
  std::int64_t kernel = 0;
  /// For one expert's down projection, whose inputs no kernel leaves behind.
  std::optional<std::int64_t> expert;
};

class Sweep {
 public:
  Sweep(const Subject& subject, const TensorMap& checkpoint, Workbench& teacher, const CalibrationPass& pass,
        const WorkFolder& folder, Algebra& algebra)
      : subject_(subject),
        checkpoint_(checkpoint),
        teacher_(teacher),
        pass_(pass),
        folder_(folder),
        algebra_(algebra),
        batches_(in_batches(pass.passages, calibration_step_tokens)),
        snapshots_(batches_.size()),
        stored_(checkpoint) {}

  TensorMap run(const Report& report) {
    const std::vector<Range> stages = teacher_.stages();
    const auto steps = static_cast<double>(stages.size() * batches_.size());
    double done = 0;
    for (const Range stage : stages) {
      const std::string piece = fmt::format("{}-{}", pass_.name, stage.begin);
      const std::optional<TensorMap> saved = folder_.find(piece);
      std::vector<Watched> watched = saved ? std::vector<Watched>() : watch(stage);
      teacher_.pack(stage);
      for (std::size_t batch = 0; batch < batches_.size(); ++batch) {
        report(done++ / steps);
        advance(batch, stage, watched);
      }
      teacher_.discard_weights();
      take(saved ? *saved : round(piece, watched));
    }
    std::vector<Watched> tables = watch_tables();
    take(round(fmt::format("{}-tables", pass_.name), tables));
    return std::move(stored_);
  }

 private:
  /// The whole tensors of these matrices, each once, but for those that have been quantized.
  std::vector<ir::Constant> tensors_of(std::span<const device::WeightMatrix> matrices) {
    std::vector<ir::Constant> tensors;
    for (const device::WeightMatrix& matrix : matrices) {
      for (const ir::Constant& part : teacher_.source_of(matrix).parts) {
        if (pass_.widths.contains(part.name) && stored_.erase(part.name) > 0)
          tensors.push_back(whole_tensor(part, checkpoint_));
      }
    }
    return tensors;
  }

  std::vector<Watched> watch(Range stage) {
    std::vector<Watched> watched;
    for (std::int64_t place = stage.begin; place < stage.end; ++place) {
      const auto add = [&](std::span<const device::WeightMatrix> matrices,
                           std::optional<std::int64_t> expert) {
        std::vector<ir::Constant> tensors = tensors_of(matrices);
        if (tensors.empty()) return;
        const bool feeds_back = std::ranges::any_of(
            tensors, [&](const ir::Constant& each) { return pass_.widths.at(each.name) < 8; });
        watched.push_back({std::move(tensors), {matrices.front().format.inputs, feeds_back}, place, expert});
      };
      const device::Operation& operation = teacher_.plan().kernels[place].operation;
      if (const auto* linear = std::get_if<device::Linear>(&operation))
        add({&linear->weight, 1}, std::nullopt);
      if (const auto* experts = std::get_if<device::Experts>(&operation)) {
        add(experts->up, std::nullopt);
        for (std::int64_t i = 0; i < std::ssize(experts->down); ++i) add({&experts->down[i], 1}, i);
      }
    }
    return watched;
  }

  void advance(std::size_t batch, Range stage, std::span<Watched> watched) {
    teacher_.resume(batches_[batch], stage.begin, snapshots_[batch]);
    std::int64_t next = stage.begin;
    for (Watched& each : watched) {
      teacher_.run(teacher_.kernels({std::exchange(next, each.kernel), each.kernel}));
      observe(each);
    }
    teacher_.run(teacher_.kernels({next, stage.end}));
    snapshots_[batch] = teacher_.snapshot(stage.end);
  }

  void observe(Watched& watched) {
    const device::Kernel& kernel = teacher_.plan().kernels[watched.kernel];
    if (const auto* linear = std::get_if<device::Linear>(&kernel.operation))
      return watched.moments.add(teacher_.value(linear->x, kernel.rows), algebra_);
    const auto& experts = std::get<device::Experts>(kernel.operation);
    if (!watched.expert) return watched.moments.add(teacher_.value(experts.x, kernel.rows), algebra_);
    const OwnedRows hidden = hidden_of_expert(experts, kernel.rows, *watched.expert);
    if (hidden.rows > 0) watched.moments.add(hidden.read(), algebra_);
  }

  /// For the tokens that are routed to it.
  OwnedRows hidden_of_expert(const device::Experts& experts, const ir::Rows& rows, std::int64_t expert) {
    const ConstRows x = teacher_.value(experts.x, rows);
    const ConstRows routes = teacher_.value(experts.routes, rows);
    std::vector<float> inputs;
    for (std::int64_t row = 0; row < x.rows; ++row) {
      for (std::int64_t choice = 0; choice < experts.chosen; ++choice) {
        if (ir::route_at(routes.address(row, 0), experts.chosen, choice).expert == expert)
          inputs.insert(inputs.end(), x.address(row, 0), x.address(row, x.columns));
      }
    }
    const blas::PackedMatrix up = teacher_.packed(experts.up[expert]);
    OwnedRows hidden(std::ssize(inputs) / x.columns, up.layout.outputs);
    std::vector<blas::InputGroup> groups(hidden.rows * up.layout.groups());
    const blas::Product product{
        .rows = hidden.rows,
        .x = inputs.data(),
        .x_stride = x.columns,
        .weights = up,
        .bias = experts.up_biases
                    ? teacher_.value(*experts.up_biases, {.count = std::ssize(experts.up)}).address(expert, 0)
                    : nullptr,
        .activation = experts.activation,
        .clamp = experts.clamp,
        .out = hidden.values.data(),
        .out_stride = hidden.columns,
        .groups = groups.data()};
    algebra_.device().with_threads(
        [&](ThreadPool& pool) { multiply(product, algebra_.device().isa(), pool); });
    return hidden;
  }

  /// The head, and the token embeddings if they are another matrix. Rows that are looked up get no feedback.
  std::vector<Watched> watch_tables() {
    std::vector<Watched> tables;
    tables.push_back({{subject_.head}, {subject_.head.view.columns, false}});
    stored_.erase(subject_.head.name);
    for (std::size_t batch = 0; batch < batches_.size(); ++batch) {
      teacher_.resume(batches_[batch], teacher_.all_kernels().end, std::exchange(snapshots_[batch], {}));
      const ConstRows hidden = teacher_.result();
      tables.front().moments.add(hidden, algebra_);
      if (pass_.on_hidden) pass_.on_hidden(hidden);
    }
    for (const device::Kernel& kernel : teacher_.plan().kernels) {
      const auto* embed = std::get_if<device::Embed>(&kernel.operation);
      if (embed == nullptr) continue;
      if (std::vector<ir::Constant> tensors = tensors_of({&embed->table, 1}); !tensors.empty())
        tables.push_back({std::move(tensors), {embed->table.format.inputs, false}});
    }
    return tables;
  }

  TensorMap round(const std::string& piece, std::span<Watched> watched) {
    Rounding rounding(pass_.widths, algebra_);
    for (Watched& each : watched) rounding.add(each.tensors, each.moments);
    return watched.empty() ? TensorMap() : folder_.save(piece, rounding.tensors());
  }

  void take(const TensorMap& parts) {
    for (const auto& [name, part] : parts) {
      if (const std::optional<std::string_view> whole = coded_name(name)) stored_.erase(std::string(*whole));
      stored_[name] = part;
    }
  }

  const Subject& subject_;
  const TensorMap& checkpoint_;
  Workbench& teacher_;
  const CalibrationPass& pass_;
  const WorkFolder& folder_;
  Algebra& algebra_;
  std::vector<engine::Batch> batches_;
  std::vector<Workbench::Snapshot> snapshots_;
  TensorMap stored_;
};

}  // namespace

TensorMap calibrate(const Subject& subject, const TensorMap& checkpoint, Workbench& teacher,
                    const CalibrationPass& pass, const WorkFolder& folder, Algebra& algebra,
                    const Report& report) {
  return Sweep(subject, checkpoint, teacher, pass, folder, algebra).run(report);
}

}  // namespace pestle::quantizer
