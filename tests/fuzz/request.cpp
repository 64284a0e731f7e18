#include <future>
#include <nlohmann/json.hpp>

#include "formats/json.hpp"
#include "fuzz/fuzzing.hpp"
#include "server/encoder_worker.hpp"
#include "server/routes.hpp"

namespace pestle::fuzz {
namespace {

class CheckedExchange final : public server::Exchange {
 public:
  explicit CheckedExchange(std::string_view input) : path_(take_line(input)), body_(input) {}

  std::string_view method() const override { return "POST"; }
  std::string_view path() const override { return path_; }
  std::string_view content_type() const override { return "multipart/form-data; boundary=b"; }
  std::string_view body() const override { return body_; }

  MemoryTest count_work() override { return {}; }
  void respond(server::Response response) override {
    require(response.status < 500 && (response.refusal || Json::accept(response.body)),
            "an answer is JSON, and no fault of the server's: " + response.body + response.reason);
    ended_.set_value();
  }
  void begin_events() override {}
  void send_event(std::string_view data, std::string_view /*name*/) override {
    require(data == "[DONE]" || Json::accept(data), "an event is JSON");
    require(data.find('\n') == std::string_view::npos, "an event is one line");
  }
  void end_events() override { ended_.set_value(); }
  void on_abandoned(std::function<void()> handler) override { leave_ = std::move(handler); }

  /// The client leaves if the answer takes long.
  void wait() {
    const bool has_ended =
        ended_.get_future().wait_for(std::chrono::milliseconds(30)) == std::future_status::ready;
    if (const auto leave = std::exchange(leave_, nullptr); leave && !has_ended) leave();
  }

 private:
  std::string path_;
  std::string body_;
  std::promise<void> ended_;
  std::function<void()> leave_;
};

struct Site {
  static server::EncoderWorker start(const char* name) {
    return {Encoder::load((folders() / name).string(), {.threads = 1}), 512, 64};
  }

  static server::ServedModel describe(const char* name, server::EncoderWorker& worker) {
    const Encoder& encoder = worker.encoder();
    return {.name = name,
            .kind = encoder.kind(),
            .info = encoder.info(),
            .tokenizer = encoder.tokenizer(),
            .worker = &worker,
            .takes_token_ids = true};
  }

  Model decoder = Model::load((folders() / "chat").string(), {.threads = 1, .batch_tokens = 64});
  Service service{decoder};
  server::EncoderWorker embedder = start("embedder");
  server::EncoderWorker reranker = start("reranker");
  std::vector<server::ServedModel> served{
      {"chat", ModelKind::decoder, decoder.info(), decoder.tokenizer(), &decoder, &service},
      describe("embedder", embedder),
      describe("reranker", reranker)};
  server::ModelSet models{served};
  server::AnswerThread answers;
};

}  // namespace

/// The input is a path, and then a body.
void request(std::string_view input) {
  static auto* const site = new Site;
  const auto exchange = std::make_shared<CheckedExchange>(input);
  route_to_model(site->models, exchange, site->answers);
  exchange->wait();
}

}  // namespace pestle::fuzz
