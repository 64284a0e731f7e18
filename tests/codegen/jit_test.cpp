#include <gmock/gmock.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <cstddef>
#include <cstdlib>
#include <thread>

#include "codegen/lower_region.hpp"
#include "ir/print.hpp"
#include "support/floats.hpp"
#include "support/regions.hpp"

namespace pestle::codegen {
namespace {

using ir::Op;
using ir::Value;
using test::run_last_region;

void expect_generated_like_portable(const Value& graph) {
  const std::vector<float> portable = run_last_region(graph, Isa::portable, true).values;
  for (const Isa isa : supported_isas()) {
    for (const bool jit : {false, true}) {
      const auto [values, was_generated] = run_last_region(graph, isa, jit);
      ASSERT_EQ(was_generated, jit && isa != Isa::portable);
      ASSERT_TRUE(test::same_bits(values, portable)) << name_of(isa) << "\n" << print(graph);
    }
  }
}

TEST(Jit, AgreesWithTheInterpreterAndHasThePrecompiledBits) {
  const std::string wanted = environment("PESTLE_RANDOM_REGIONS");
  for (int seed = 0; seed < (wanted.empty() ? 150 : std::stoi(wanted)); ++seed) {
    SCOPED_TRACE(seed);
    const Value graph = test::RandomRegion(seed).graph();
    ASSERT_TRUE(
        test::all_close(run_last_region(graph, Isa::portable, false).values, interpret(graph), 1e-5F));
    ASSERT_NO_FATAL_FAILURE(expect_generated_like_portable(graph));
  }
}

TEST(Jit, ActivationsMatchOverTheWholeRangeAndKeepNaN) {
  std::vector<float> row{-1e30F, -0.0F, 1e-42F, 1e30F};
  for (int step = -2000; step <= 2000; ++step) row.push_back(std::sinh(static_cast<float>(step) / 350));
  const Value invalid = ir::constant({0}) / ir::constant({0});
  for (int index = 1; index <= static_cast<int>(Activation::sigmoid); ++index) {
    const auto activation = static_cast<Activation>(index);
    expect_generated_like_portable(activate(activation, ir::constant(row)));
    for (const Isa isa : supported_isas())
      EXPECT_TRUE(std::isnan(run_last_region(activate(activation, invalid), isa, true).values[0]));
  }
}

TEST(Jit, HoldsMoreSumsAndValuesThanThereAreRegisters) {
  const Value x = test::RandomRegion(32).graph() + ir::scalar(0.5F);
  std::vector<Value> waiting;
  waiting.reserve(40);
  for (int i = 0; i < 40; ++i) waiting.push_back(x * x * ir::scalar(static_cast<float>(i)));
  Value total = x;
  for (const Value& each : waiting) total = each - total;
  for (const Value& each : waiting) total = total + each;
  Value sums = row_sum(total);
  for (const Value& each : waiting) sums = row_sum(each) - sums;
  expect_generated_like_portable(sums);
}

TEST(Jit, LeavesSinesToThePrecompiledKernels) {
  const Value graph = sin(ir::constant({1, 2, 3}));
  const auto [values, was_generated] = run_last_region(graph, supported_isas().back(), true);
  EXPECT_FALSE(was_generated);
  EXPECT_TRUE(test::same_bits(values, interpret(graph)));
}

/// For the calling thread alone, the system call fails if it asks for all of `protection`.
bool deny(std::uint32_t system_call, std::uint32_t protection) {
  sock_filter filter[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                          BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, system_call, 0, 4),
                          BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[2])),
                          BPF_STMT(BPF_ALU | BPF_AND | BPF_K, protection),
                          BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, protection, 0, 1),
                          BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EACCES),
                          BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog program{std::size(filter), filter};
  return ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

TEST(Jit, NeverWantsWritableCodeAndDoesWithoutExecutableMemory) {
  const Isa isa = supported_isas().back();
  if (isa == Isa::portable) GTEST_SKIP() << "no code is generated for this processor";
  const Value graph = test::RandomRegion(1).graph();
  for (const std::uint32_t denied : {PROT_WRITE | PROT_EXEC, PROT_EXEC}) {
    std::optional<test::RegionResult> result;
    std::thread([&] {
      if (deny(SYS_mmap, denied) && deny(SYS_mprotect, denied)) result = run_last_region(graph, isa, true);
    }).join();
    if (!result) GTEST_SKIP() << "this system has no seccomp filters";
    EXPECT_EQ(result->was_generated, denied != PROT_EXEC);
    EXPECT_TRUE(test::same_bits(result->values, run_last_region(graph, isa, false).values));
  }
}

TEST(Loops, AHeadsRootIsTakenOnceAndCheapValuesAreNotStored) {
  const device::Operand x{.stride = 80, .columns = 64};
  const device::Operand weight{.columns = 16};
  const device::Region region{{x, weight},
                              {{.op = Op::multiply, .operands = {0, 0}, .columns = 64},
                               {.op = Op::head_sum, .operands = {2}, .columns = 64, .head_size = 16},
                               {.op = Op::sqrt, .operands = {3}, .columns = 64},
                               {.op = Op::divide, .operands = {2, 4}, .columns = 64},
                               {.op = Op::multiply, .operands = {5, 1}, .columns = 64}}};
  EXPECT_EQ(print(*lower_region(region, {.stride = 64, .columns = 64})), R"(for i0 < rows:
  for i1 < 4:
    for i2 < 16:
      t0 = b0[80 i0 + 16 i1 + i2]
      t1 = multiply t0 t0
      t2 = sum t1
    t3 = sqrt t2
    for i2 < 16:
      t4 = b0[80 i0 + 16 i1 + i2]
      t5 = multiply t4 t4
      t6 = divide t5 t3
      t7 = b1[i2]
      t8 = multiply t6 t7
      b2[64 i0 + 16 i1 + i2] = t8
)");
}

}  // namespace
}  // namespace pestle::codegen
