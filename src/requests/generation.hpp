// A request for replies, as a task of the request loop.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "requests/constraints.hpp"
#include "requests/decoder_batch.hpp"
#include "requests/reply.hpp"
#include "requests/request_pictures.hpp"

namespace pestle {

/// Its parts are its replies. Each is made only when it starts, so a request that waits takes no more memory
/// than its own.
class Generation : public DecoderTask {
 public:
  /// Throws if any reply cannot run. It does not step the engine, so any thread may call it at any time. The
  /// listener usually hears one update for all that a turn adds to a reply.
  Generation(const LoadedModel& model, Request request, Service::Listener listener);

 protected:
  bool is_ready() const override { return pictures_.are_encoded(); }
  void get_ready() override { pictures_.encode_some(); }
  std::optional<engine::Request> start(std::size_t part) override;
  bool accept(std::size_t part, const engine::Event& event) override;
  void tell_listener() override;

  std::size_t size() const { return request_.prompts.size() * request_.choices; }
  std::vector<TokenId> prompt(std::size_t part) const;
  std::uint64_t seed(std::size_t part) const { return seeds_[part / request_.choices]; }

 private:
  void choose_ends();
  void take_sources();
  engine::Request work_for(std::size_t part) const;
  void tell(Update update);

  const LoadedModel& model_;
  Request request_;
  BeamRules beams_;
  engine::Sampling sampling_;
  engine::Sharing sharing_;
  std::vector<std::shared_ptr<const engine::Source>> sources_;  ///< For each prompt, in an encoder-decoder.
  std::vector<std::uint64_t> seeds_;                            ///< For each prompt.
  std::vector<TokenId> end_ids_;                                ///< The model's and the request's.
  TokenRules rules_;  ///< With `min_tokens`, in place of the model's.
  std::unique_ptr<const ReplyReading> reading_;
  Constraints constraints_;
  RequestPictures pictures_;
  Service::Listener listener_;
  std::map<std::size_t, Reply> replies_;  ///< Those that have started, until their end has been told.
};

/// Runs the replies on the calling thread.
std::vector<Completion> complete(LoadedModel& model, std::vector<std::vector<TokenId>> prompts,
                                 const GenerateOptions& options, const TextCallback& on_text);

}  // namespace pestle
