// Tests that run on each emulated GPU, or on those that PESTLE_TEST_DEVICES lists, such as `cuda:0,hip:0`.
#pragma once

#include <gmock/gmock.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compiler/plan.hpp"
#include "engine/executor.hpp"
#include "ir/interpreter.hpp"
#include "support/random.hpp"

namespace pestle::gpu {

std::vector<std::string> test_devices();

class OnGpu : public testing::TestWithParam<std::string> {
 protected:
  static std::unique_ptr<device::Device> open(bool jit = false);
  static std::unique_ptr<device::Device> open_cpu();
};

// NOLINTBEGIN(bugprone-macro-parentheses)
#define PESTLE_ON_GPUS(Suite) \
  using Suite = OnGpu;        \
  INSTANTIATE_TEST_SUITE_P(Gpus, Suite, testing::ValuesIn(test_devices()))
// NOLINTEND(bugprone-macro-parentheses)

/// Sets an environment variable for as long as it lives.
class Setting {
 public:
  Setting(const char* name, const std::string& value);
  Setting(const Setting&) = delete;
  Setting& operator=(const Setting&) = delete;
  ~Setting();

 private:
  const char* name_;
  std::optional<std::string> earlier_;
};

/// Row `id` of a random table, for each token.
ir::Value random_rows(test::Random& random, std::int64_t columns, float deviation = 1);

struct Stepping {
  device::CacheType cache_type = device::CacheType::f32;
  /// If not 0, each step takes up to this many tokens of every sequence, and every token is an output.
  int chunk = 0;
  bool whole_sequences = false;
  int weight_bits = 0;
  /// The optimiser would fold a graph's own `quantize` away.
  bool optimizes = true;
  /// Recurrent layers take up to this many of a step's last tokens for guesses, which all prove right.
  int guesses = 0;
};

/// The graph's rows, as `interpret` gives them.
std::vector<float> execute(device::Device& device, const ir::Value& graph, const ir::StepInputs& inputs,
                           const Stepping& stepping = {});

/// The last of the sequences, with every token an output.
ir::StepInputs last_sequence(const ir::StepInputs& inputs);

}  // namespace pestle::gpu
