#include "server/encoder_worker.hpp"

#include <cstdlib>
#include <future>

#include "support/graphs.hpp"
#include "support/helpers.hpp"

namespace pestle::server {
namespace {

TEST(EncoderWorker, NeverRunsAJobThatWasCancelledBeforeItWasSubmitted) {
  const test::TemporaryFolder cache;
  const test::TemporaryFolder folder;
  setenv("PESTLE_CACHE", cache.path().c_str(), 1);
  test::write_tiny_embedder(folder.path());
  EncoderWorker worker(Encoder::load(folder.path().string(), {.threads = 1}), 64, 4);

  const std::vector<std::string> texts{"tide"};
  const auto unwanted = worker.prepare({texts}, {});
  unwanted->listener = [](const Encoding& /*task*/) { ADD_FAILURE() << "it was answered"; };
  unwanted->cancel();
  worker.submit(unwanted);
  std::promise<void> answered;
  const auto wanted = worker.prepare({texts}, {});
  wanted->listener = [&](const Encoding& /*task*/) { answered.set_value(); };
  worker.submit(wanted);
  answered.get_future().wait();
  EXPECT_EQ(worker.stats().inputs, 1);
  EXPECT_EQ(worker.stats().cancelled_requests, 1);
}

}  // namespace
}  // namespace pestle::server
