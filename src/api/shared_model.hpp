// A model of any kind as the C and Python interfaces hold it: calls block, and those of several threads run
// as one batch.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "pestle/encoder.hpp"
#include "pestle/service.hpp"

namespace pestle {

/// Every member is optional, and is called on the caller's thread.
struct ReplyHooks {
  /// The request was found valid, and is running.
  std::function<void()> on_start;
  /// Returning false cancels the request.
  std::function<bool(const Update&)> on_update;
};

class SharedModel {
 public:
  SharedModel(std::string_view model, const LoadOptions& options);
  SharedModel(const SharedModel&) = delete;
  SharedModel& operator=(const SharedModel&) = delete;
  ~SharedModel();

  ModelKind kind() const { return kind_; }
  const ModelInfo& info() const { return decoder_ ? decoder_->info() : encoder_->info(); }
  const Tokenizer& tokenizer() const { return decoder_ ? decoder_->tokenizer() : encoder_->tokenizer(); }

  /// These throw if the model is of another kind.
  void require(ModelKind kind) const;
  Model& decoder();
  Encoder& encoder(ModelKind kind);

  /// Returns each reply as one update: the sum of those that the hook has seen. It reads `options.cancel`.
  std::vector<Update> generate(const Request& request, const ReplyHooks& hooks = {});
  Transcript transcribe(const Recording& recording, const TranscribeOptions& options,
                        const TranscriptCallback& on_part);

 private:
  struct ProcessService;

  Service& service();

  std::string name_;
  ModelKind kind_;
  pid_t loading_process_;
  std::unique_ptr<Model> decoder_;
  std::unique_ptr<Encoder> encoder_;
  /// Started by the first request of each process. There is no lock, which a fork could leave held.
  std::atomic<ProcessService*> service_ = nullptr;
};

}  // namespace pestle
