// The emulator has to find each kind of fault, or the other tests would show little.
#include "gpu/binder.hpp"
#include "gpu/code/embedded.hpp"
#include "gpu/on_gpus.hpp"
#include "support/helpers.hpp"

namespace pestle::gpu {
namespace {

using testing::HasSubstr;

constexpr std::string_view faulty_kernels = R"(
#include "gpu/kernels/teams.hpp"
namespace pestle::gpu {
PESTLE_KERNEL(past_the_end, block_threads, Global<int>) { a[thread_index() + 1] = 0; }
PESTLE_KERNEL(misaligned, block_threads, Global<int>) { (a + 1).as<Quad>()[0] = {}; }
PESTLE_KERNEL(outside_lds, block_threads, Global<int>) { shared_memory<Shared<int, 255>>()[thread_index()] = 0; }
PESTLE_KERNEL(too_much_lds, block_threads, Global<int>) { shared_memory<Shared<int, 13000>>()[0] = 0; }
PESTLE_KERNEL(lone_wave, block_threads, Global<int>) { if (wave_index() == 1) barrier(); }
PESTLE_KERNEL(lone_lane, block_threads, Global<int>) { if (lane_index() == 1) shuffle(0, 0); }
PESTLE_KERNEL(far_lane, block_threads, Global<int>) { shuffle(0, wave_size); }
PESTLE_KERNEL(race, block_threads, Global<int>) {
  int& shared = shared_memory<int>();
  if (thread_index() == 0) shared = 7;
  if (thread_index() == 255) a[0] = shared;
}
}
)";

TEST(Emulator, FindsEachKindOfFault) {
  const Context& context = Context::open(parse_device("emulated:64"));
  const Module module = Module::compile(context, with_headers(faulty_kernels), {});
  const Owned memory = context.allocate(block_threads * sizeof(int));
  Queue queue(context);
  const auto run = [&](const char* name) {
    int first = 0;
    queue.launch(module.function<Global<int>>(name), {}, global<int>(address_of(memory)));
    queue.download(memory.get(), std::as_writable_bytes(std::span(&first, 1)));
    queue.finish();
    return first;
  };
  for (const auto& [name, fault] :
       {std::pair{"past_the_end", "past_the_end, block 0, thread 255: an access is outside"},
        {"misaligned", "not aligned"},
        {"outside_lds", "outside its array in LDS"},
        {"too_much_lds", "more LDS than there is"},
        {"lone_wave", "only some of a block's threads"},
        {"lone_lane", "only some of a wave's lanes"},
        {"far_lane", "a lane that the wave does not have"}}) {
    EXPECT_THAT(test::error_of([&, kernel = name] { run(kernel); }), HasSubstr(fault));
  }
  for (const auto& [order, seen] : {std::pair{"forward", 7}, {"reverse", -1}}) {
    const Setting setting("PESTLE_EMULATOR_ORDER", order);
    EXPECT_EQ(run("race"), seen);
  }
}

}  // namespace
}  // namespace pestle::gpu
