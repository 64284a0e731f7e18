// A request for replies, as a task of the request loop.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "requests/decoder_batch.hpp"
#include "requests/jobs.hpp"

namespace pestle {

class Generation : public DecoderTask {
 public:
  /// The listener hears one update for all that a turn adds to a reply.
  Generation(Jobs jobs, Service::Listener listener);

 protected:
  std::optional<engine::Request> start(std::size_t part) override;
  bool accept(std::size_t part, const engine::Event& event) override;
  void tell_listener() override;

  const Jobs jobs_;

 private:
  void tell(Update update);

  Service::Listener listener_;
  std::map<std::size_t, Reply> replies_;  ///< Those that have started, until their end has been told.
};

/// Runs the replies on the calling thread.
std::vector<Completion> complete(LoadedModel& model, std::vector<std::vector<TokenId>> prompts,
                                 const GenerateOptions& options, const TextCallback& on_text);

}  // namespace pestle
