#include "tune/variants.hpp"

#include <gtest/gtest.h>

#include "compiler/compile.hpp"
#include "cpu/cpu_device.hpp"
#include "engine/executor.hpp"
#include "ir/ops.hpp"
#include "ir/ops/linear.hpp"
#include "support/floats.hpp"
#include "support/graphs.hpp"

namespace pestle::tune {
namespace {

TEST(Variants, AllGiveTheSameBits) {
  test::Random random(1);
  const auto matrix = [&](int rows, int columns) { return test::random_matrix(random, rows, columns); };
  const ir::Value x = gather(matrix(test::tiny_vocabulary, 300), input(ir::Input::token_ids));
  const ir::Value hidden =
      activate(Activation::silu, linear(x, matrix(50, 300))) * linear(x, matrix(50, 300));
  const ir::Value result = gather(linear(x, matrix(83, 300)) + matrix(1, 83) + linear(hidden, matrix(83, 50)),
                                  input(ir::Input::output_indices));
  cpu::CpuDevice device({.isa = supported_isas().back(), .threads = 3});
  for (const int bits : {0, 4}) {
    const compiler::Plan plan =
        compiler::compile(result, device, {.weight_bits = bits, .whole_sequences = true});
    engine::Executor executor(device, plan, 0, {});
    for (const int rows : {1, 5, 17, 139}) {
      engine::Batch batch({});
      batch.append(random.tokens(rows, test::tiny_vocabulary), 0, 0);
      std::vector<float> untuned;
      const std::vector<blas::Blocking> all =
          variants_of({DType::f32, 83, 300}, rows, device.isa()).blockings;
      for (std::size_t index = 0; index < all.size(); index += 1 + all.size() / 25) {
        ASSERT_TRUE(all[index].is_valid());
        cpu::Tuning tuning;
        for (const device::WeightSource& source : plan.weights)
          tuning[{cpu::fingerprint_of(plan.kernels), source.matrix.format, cpu::row_class_of(rows)}] =
              all[index];
        device.use_tuning(tuning);
        executor.reload(plan);
        const std::span<const float> values = executor.run(batch);
        if (index == 0) untuned.assign(values.begin(), values.end());
        ASSERT_TRUE(test::same_bits(values, untuned)) << rows << " rows, variant " << index;
      }
    }
  }
}

}  // namespace
}  // namespace pestle::tune
