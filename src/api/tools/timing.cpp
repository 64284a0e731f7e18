#include "api/tools/timing.hpp"

#include <deque>

#include "api/program_state.hpp"
#include "base/measuring.hpp"
#include "base/page_memory.hpp"
#include "base/stopwatch.hpp"

namespace pestle::graph {
namespace {

constexpr double trial_seconds = 0.05;

}  // namespace

std::vector<double> time_program(const std::vector<Array>& inputs, const Array& output, int repetitions,
                                 const LoadOptions& options) {
  Program::State program(inputs, {output}, options);
  std::deque<PageMemory> memory;
  const auto allocate = [&](const Array& array) {
    return std::span(reinterpret_cast<float*>(memory.emplace_back(array.size() * sizeof(float)).data()),
                     array.size());
  };
  std::vector<Values> given;
  for (const Array& input : inputs) {
    const std::span values = allocate(input);
    fill_with_noise(values);
    given.emplace_back(values);
  }
  const std::vector<std::span<float>> results{allocate(output)};
  std::vector<double> ends(program.device->traits().is_host ? 0 : program.plan.kernels.size());
  program.run(given, results, ends);

  std::vector<double> rates;
  for (int repetition = 0; repetition < repetitions; ++repetition) {
    options.observer.throw_if_cancelled();
    const Stopwatch clock;
    double kernel_seconds = 0;
    int runs = 0;
    for (; runs == 0 || clock.seconds() < trial_seconds; ++runs) {
      program.run(given, results, ends);
      if (!ends.empty()) kernel_seconds += ends.back();
    }
    rates.push_back(runs / (ends.empty() ? clock.seconds() : kernel_seconds));
  }
  return rates;
}

}  // namespace pestle::graph
