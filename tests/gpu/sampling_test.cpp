#include <limits>

#include "engine/sampler.hpp"
#include "gpu/on_gpus.hpp"

namespace pestle::gpu {
namespace {

using engine::Sampling;

constexpr float infinity = std::numeric_limits<float>::infinity();

PESTLE_ON_GPUS(Draws);

/// Each of `samplings` on the one row, on the device and on the host. -1 stands for no token.
void expect_the_hosts_tokens(device::Device& device, const std::vector<float>& logits,
                             const std::vector<Sampling>& samplings) {
  const std::int64_t count = std::ssize(logits);
  const auto buffer = device.allocate(2 * count * sizeof(float));
  device.upload(std::as_bytes(std::span(logits)), *buffer, count * sizeof(float));
  const std::vector<TokenId> history(5);
  engine::Sampler host(count);
  std::vector<device::Draw> draws;
  std::vector<TokenId> expected;
  for (const Sampling& sampling : samplings) {
    draws.push_back(sampling.draw(1, std::ssize(history)));
    expected.push_back(host.sample(logits, history, sampling).value_or(-1));
  }
  std::vector<TokenId> tokens(draws.size());
  const auto sampler = device.make_sampler(*buffer, {.stride = count, .columns = count}, std::ssize(draws));
  sampler->draw(draws, tokens);
  device.finish();
  EXPECT_EQ(tokens, expected);
}

TEST_P(Draws, AreTheHostsForEverySetting) {
  const auto gpu = open();
  for (const int count : {1, 97, 1025, 9001}) {
    SCOPED_TRACE(count);
    std::vector<Sampling> samplings{
        {}, {.temperature = 1e-30F}, {.temperature = 1, .top_p = 0}, {.temperature = 9, .top_k = 1}};
    for (std::uint64_t seed = 0; seed < 16; ++seed) {
      samplings.push_back({.temperature = 0.7F + static_cast<float>(seed) / 4,
                           .top_k = seed % 4 == 1 ? 5 : 0,
                           .top_p = seed % 3 == 1 ? 0.3F : 1,
                           .min_p = seed % 5 == 2 ? 0.4F : 0,
                           .seed = seed,
                           .choice = seed / 2});
    }
    expect_the_hosts_tokens(*gpu, test::Random(count).normal(count, 2), samplings);
  }
}

TEST_P(Draws, TreatTiesAndLogitsThatAreNoNumbersAsTheHostDoes) {
  const auto gpu = open();
  const std::vector<Sampling> samplings{
      {}, {.temperature = 1, .top_k = 2, .seed = 1}, {.temperature = 1, .top_p = 0.5F, .seed = 2}};
  for (const std::vector<float>& logits : {std::vector<float>{-infinity, 3, 3, 3, 3, 1},
                                           {0.0F, -0.0F},
                                           {1, std::nanf("")},
                                           {1, infinity},
                                           {-infinity, -infinity}})
    expect_the_hosts_tokens(*gpu, logits, samplings);
}

}  // namespace
}  // namespace pestle::gpu
