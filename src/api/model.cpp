#include <unistd.h>

#include "base/error.hpp"
#include "loading/model_state.hpp"

namespace pestle {

Model::Model(std::unique_ptr<State> state) : state_(std::move(state)) {}
Model::Model(Model&& other) noexcept = default;
Model& Model::operator=(Model&& other) noexcept = default;
Model::~Model() = default;

const ModelInfo& Model::info() const { return state_->info; }
const Tokenizer& Model::tokenizer() const { return state_->tokenizer; }

Model::State::Turn::Turn(State& state) : state_(state) {
  // Two waits would never end: for this very thread, and for a thread that a fork left behind.
  // A child's new thread may have the id of the one that was left behind.
  if (state.user_process == ::getpid() && state.user_thread == std::this_thread::get_id())
    fail("a model cannot be used from inside its own callback");
  if (!state.mutex.try_lock()) {
    if (state.user_process != ::getpid())
      fail("the process forked while the model was in use; load it again in the child");
    state.mutex.lock();
  }
  state.user_process = ::getpid();
  state.user_thread = std::this_thread::get_id();
}

Model::State::Turn::~Turn() {
  state_.engine->cancel_all();
  state_.user_thread = std::thread::id();
  state_.mutex.unlock();
}

void fail_on_invalid_logits(std::int64_t position) {
  fail(
      "the logits after token {} are NaN or infinite: the weights are damaged, or values overflow their type "
      "(try --kv f32 and --quant none)",
      position + 1);
}

}  // namespace pestle
