// A request, checked and split into its replies.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "requests/constraints.hpp"
#include "requests/reply.hpp"

namespace pestle {

struct Job {
  /// A reply of no tokens has ended already, and needs no work from the engine.
  engine::Request work;
  Reply reply;
};

/// Each job is made only when it starts, so a request that waits takes no more memory than its own.
class Jobs {
 public:
  /// Throws if any of them cannot run. It does not step the engine, so any thread may call it at any time.
  Jobs(const LoadedModel& model, Request request);

  std::size_t size() const { return request_.prompts.size() * request_.choices; }
  /// `index` is `Update::reply`.
  Job make(std::size_t index) const;
  std::vector<TokenId> prompt(std::size_t index) const;
  std::uint64_t seed(std::size_t index) const { return seeds_[index / request_.choices]; }
  const std::atomic<bool>* cancel_flag() const { return request_.options.cancel; }

 private:
  engine::Request work_for(std::size_t index) const;

  const LoadedModel& model_;
  Request request_;
  engine::Sampling sampling_;
  engine::Sharing sharing_;
  std::vector<std::uint64_t> seeds_;  ///< For each prompt.
  Constraints constraints_;
};

}  // namespace pestle
