#include "api/tools/tuning_subject.hpp"

#include "api/tools/analysis.hpp"
#include "base/error.hpp"
#include "base/stopwatch.hpp"
#include "tune/names.hpp"

namespace pestle {
namespace {

constexpr std::int64_t prompt_rows = 512;
constexpr int max_step_rounds = 401;

std::unique_ptr<cpu::CpuDevice> open_for_tuning(const LoadOptions& options) {
  if (names_gpu(options)) reject_argument("only the CPU has schedules to tune, not \"{}\"", options.device);
  return open_cpu(options);
}

}  // namespace

ProductGroup::ProductGroup(std::string group_name, const std::vector<device::Kernel>& kernels,
                           cpu::CpuDevice& device, const device::Buffer& weights, std::int64_t max_rows,
                           const Observer& observer)
    : name(std::move(group_name)),
      format(std::get<device::Linear>(kernels[0].operation).weight.format),
      isa_(device.isa()),
      observer_(observer),
      timer_(device, weights, kernels, max_rows) {}

tune::Race ProductGroup::race(const blas::Blocking& challenger, std::int64_t rows, int rounds,
                              const std::optional<blas::Blocking>& holder) {
  return tune::Race().add_rounds(rounds, [&](bool is_challenger) {
    observer_.throw_if_cancelled();
    return timer_.seconds(is_challenger ? challenger : holder.value_or(blas::Blocking::untuned(rows, isa_)),
                          rows);
  });
}

TuningSubject::TuningSubject(std::string_view model, const LoadOptions& options)
    : observer_(options.observer),
      device_(open_for_tuning(options)),
      model_(compile_any_model(model, *device_, options)),
      max_rows_(
          std::min({prompt_rows, std::int64_t{options.batch_tokens}, std::int64_t{model_.info.context}})) {
  const compiler::Plan& plan = model_.plan;
  device_->use_tuning({});
  executor_.emplace(*device_, plan, sample_pages(plan, max_rows_), observer_);
  std::map<device::MatrixFormat, std::pair<std::string, std::vector<device::Kernel>>> alike;
  for (std::size_t index = 0; index < plan.kernels.size(); ++index) {
    const auto* linear = std::get_if<device::Linear>(&plan.kernels[index].operation);
    if (linear == nullptr || plan.kernels[index].rows != ir::token_rows) continue;
    auto& [name, kernels] = alike[linear->weight.format];
    if (kernels.empty()) name = tune::name_of(plan.nodes[index]);
    kernels.push_back(plan.kernels[index]);
  }
  for (const auto& [format, group] : alike) {
    groups_.push_back(std::make_unique<ProductGroup>(group.first, group.second, *device_,
                                                     executor_->weights(), max_rows_, observer_));
  }
}

std::vector<std::int64_t> TuningSubject::rows_of(int row_class) const {
  const std::array<std::vector<std::int64_t>, cpu::row_classes> all{
      {{1}, {4, 2}, {16, 8, 48}, {max_rows_, std::min<std::int64_t>(max_rows_, 96)}}};
  std::vector<std::int64_t> rows = all.at(row_class);
  std::erase_if(rows,
                [&](std::int64_t each) { return each > max_rows_ || cpu::row_class_of(each) != row_class; });
  return rows;
}

tune::Race TuningSubject::race_steps(const cpu::Tuning& tuning, std::int64_t rows, double seconds) {
  const Stopwatch budget;
  engine::Batch batch({});
  append_sample_sequence(model_, {0, rows}, batch);
  tune::Race race;
  // One executor, so that both sides have the same memory.
  const auto run = [&](bool is_tuned) {
    observer_.throw_if_cancelled();
    device_->use_tuning(is_tuned ? tuning : cpu::Tuning{});
    executor_->reload(model_.plan);
    const Stopwatch clock;
    executor_->run(batch, model_.plan.options.whole_sequences ? 0 : 1);
    return clock.seconds();
  };
  for (const double round_seconds = 2 * run(false);
       race.rounds() < max_step_rounds && budget.seconds() + round_seconds < seconds;) {
    race.add_rounds(1, run);
  }
  return race;
}

}  // namespace pestle
