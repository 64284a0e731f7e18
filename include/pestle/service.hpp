// Many callers at once: requests join and leave a running batch, and none affects another's reply.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pestle/model.hpp"

namespace pestle {

struct Tool {
  std::string name;
  std::string parameters;  ///< A JSON schema, as JSON text. Empty for a tool with no arguments.
  bool strict = false;     ///< The arguments must satisfy the schema, even in a call that was not forced.
};

/// How to read a reply to a chat prompt. The prompt itself must already describe the tools.
struct ChatFormat {
  std::vector<Tool> tools;
  bool require_call = false;  ///< The reply must call one of the tools.
  bool parallel_calls = true;
  bool only_listed = false;  ///< The prompt describes other tools too, which must not be called.
  std::optional<std::string> reply_so_far;  ///< As in `ChatPrompt`.
  std::optional<int> thinking_budget;       ///< Thinking is closed after so many tokens.
};

struct Request {
  std::vector<std::vector<TokenId>> prompts;
  /// `cancel` is read before each step, so it must outlive the request.
  GenerateOptions options;
  int choices = 1;  ///< Replies to each prompt.
  /// Report each token's log-probability, and that many of the likeliest tokens beside it.
  std::optional<int> logprobs;
  bool prompt_logprobs = false;  ///< Do so for the prompt's tokens as well.
  /// If set, thinking and tool calls are taken out of the text and reported apart.
  std::optional<ChatFormat> chat;
};

struct Alternative {
  TokenId id = 0;
  float logprob = 0;
};

/// Log-probabilities are the model's own: before penalties, biases, masks and temperature.
struct ScoredToken {
  TokenId id = 0;
  std::optional<float> logprob;  ///< Empty unless asked for, and for a prompt's first token.
  std::vector<Alternative> likeliest;
};

/// Part of a call. A call's first piece has the name; the pieces' arguments join to a JSON object.
struct ToolCallPiece {
  int call = 0;  ///< Counts from 0 in each reply.
  std::string name;
  std::string arguments;
};

/// What is new in one reply. The strings hold whole characters. The model wrote an update's reasoning before
/// its text, and that before its calls.
struct Update {
  int reply = 0;  ///< The prompt's index times `choices`, plus the choice's.
  /// With `prompt_logprobs`, a reply's first update has all of its prompt.
  std::vector<ScoredToken> prompt_tokens;
  std::vector<ScoredToken> tokens;  ///< The end token too.
  std::string text;
  std::string reasoning;
  std::vector<ToolCallPiece> tool_calls;
  int cached_tokens = 0;  ///< How many of the prompt's tokens came from the prefix cache.
  /// Set on a reply's last update.
  std::optional<FinishReason> finish_reason;
  /// If set, this is the whole request's last update, and has nothing else.
  std::optional<Error> error;
  std::uint64_t seed = 0;    ///< The request's, or else the one that was drawn for this reply's prompt.
  int reasoning_tokens = 0;  ///< How many of `tokens` were thinking.
  std::string stop;          ///< The stop string that ended the reply, if one did.

  /// Adds the reply's next update, so that this one stands for both.
  PESTLE_API void append(Update next);
};

struct ServiceOptions {
  /// Replies in the batch at once, if a step has room for so many. Further ones wait in the queue.
  int max_running = 64;
  int max_queued = 1024;  ///< A request is refused while this many replies wait.
};

struct ServiceStats {
  // Now.
  std::int64_t running = 0;
  std::int64_t queued = 0;
  std::int64_t pages = 0;         ///< Of keys and values.
  std::int64_t used_pages = 0;    ///< Held by running replies.
  std::int64_t cached_pages = 0;  ///< Held by none, but kept for later prompts until the room is needed.
  // Since the start.
  std::int64_t steps = 0;
  std::int64_t prompt_tokens = 0;
  std::int64_t cached_tokens = 0;
  std::int64_t generated_tokens = 0;
  std::int64_t drafted_tokens = 0;
  std::int64_t accepted_tokens = 0;
  std::int64_t preemptions = 0;
  std::int64_t cancelled_requests = 0;
  std::int64_t encoded_pictures = 0;  ///< Not those that were found in the cache.
};

/// Runs a model on a thread of its own, which sleeps when there is no work. Any thread may call any method.
class PESTLE_API Service {
 public:
  using Ticket = std::uint64_t;
  /// Called on the service's thread between steps, so it should be quick. An exception cancels its request.
  using Listener = std::function<void(Update)>;

  /// The model must outlive the service. Its own methods still work, and wait until the service is idle.
  explicit Service(Model& model, const ServiceOptions& options = {});
  Service(const Service&) = delete;
  Service& operator=(const Service&) = delete;
  /// Cancels every request.
  ~Service();

  /// Throws, with nothing started, if any part of the request cannot run: `invalid_argument`,
  /// `context_overflow` or `busy`. Otherwise the listener hears every reply's end, or an error.
  Ticket submit(const Request& request, Listener listener);
  /// The same for a recording, which it first reads through on the caller's thread.
  Ticket submit(const Recording& recording, const TranscribeOptions& options,
                std::function<void(TranscriptUpdate)> listener);
  /// Within one step, ends the request's replies as `cancelled` and frees their pages. Does nothing if it has
  /// ended.
  void cancel(Ticket ticket);

  ServiceStats stats() const;

 private:
  class Worker;
  std::unique_ptr<Worker> worker_;
};

}  // namespace pestle
