#include "server/encoder_worker.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <span>
#include <utility>

#include "base/memory_caps.hpp"
#include "server/encoder_inputs.hpp"

namespace pestle::server {
namespace {

constexpr std::int64_t steps_per_batch = 2;
constexpr std::size_t huge_text_bytes = 256 << 10;

/// Whether one call of the encoder can serve both.
bool are_alike(const EncoderRequest& one, const EncoderRequest& other) {
  return one.texts.empty() == other.texts.empty() && one.query == other.query &&
         one.options.prefix == other.options.prefix && one.options.dimensions == other.options.dimensions;
}

template <class T>
void append(std::vector<T>& target, const std::vector<T>& source, std::size_t first, std::size_t count) {
  if (source.empty()) return;
  const auto items = std::span(source).subspan(first, count);
  target.insert(target.end(), items.begin(), items.end());
}

}  // namespace

struct EncoderWorker::Job {
  Outcome outcome;
  Listener listener;
  std::size_t lane = 0;
  std::int64_t cost_left = 0;
  bool is_cancelled = false;
  /// Its inputs before this one were in a batch that failed, and run one by one to show which is at fault.
  std::size_t suspects_end = 0;

  const EncoderRequest& request() const { return outcome.request; }
  std::size_t done() const { return outcome.encodings.tokens.size(); }
  bool is_suspect() const { return done() < suspects_end; }
};

EncoderWorker::EncoderWorker(Encoder encoder, int batch_tokens, int max_queued)
    : encoder_(std::move(encoder)), batch_cost_(steps_per_batch * batch_tokens), max_queued_(max_queued) {
  for (Lane& lane : lanes_)
    lane.thread = std::jthread([this, &lane](const std::stop_token& stop) { work(lane, stop); });
}

EncoderWorker::~EncoderWorker() {
  const std::scoped_lock lock(mutex_);
  jobs_.clear();
  for (Lane& lane : lanes_) lane.is_batch_unwanted = true;
}

std::shared_ptr<EncoderWorker::Job> EncoderWorker::prepare(EncoderRequest request, Listener listener) const {
  auto job = std::make_shared<Job>(Job{{std::move(request)}, std::move(listener)});
  for (std::size_t i = 0; i < job->request().size(); ++i) job->cost_left += cost_of(job->request(), i);
  const auto is_huge = [](const std::string& text) { return text.size() > huge_text_bytes; };
  job->lane = std::ranges::any_of(job->request().texts, is_huge) ? 1 : 0;
  return job;
}

void EncoderWorker::submit(const std::shared_ptr<Job>& job) {
  const std::scoped_lock lock(mutex_);
  if (job->is_cancelled) {
    ++stats_.cancelled_requests;
    return;
  }
  if (jobs_.size() > max_queued_) {
    throw Error(fmt::format("the model's queue of {} requests is full (--max-queue)", max_queued_),
                Error::Kind::busy);
  }
  jobs_.push_back(job);
  has_work_.notify_all();
}

void EncoderWorker::cancel(const std::shared_ptr<Job>& job) {
  const std::scoped_lock lock(mutex_);
  job->is_cancelled = true;
  if (jobs_.remove(job) == 0) return;
  ++stats_.cancelled_requests;
  Lane& lane = lanes_[job->lane];
  lane.is_batch_unwanted =
      std::ranges::all_of(lane.batch, [](const Part& part) { return part.job->is_cancelled; });
}

EncoderStats EncoderWorker::stats() const {
  const std::scoped_lock lock(mutex_);
  EncoderStats stats = stats_;
  stats.requests = std::ssize(jobs_);
  return stats;
}

std::int64_t EncoderWorker::cost_of(const EncoderRequest& request, std::size_t index) const {
  const int context = encoder_.info().context;
  if (request.texts.empty()) return std::min<std::int64_t>(std::ssize(request.token_ids[index]), context);
  const auto size = [](const std::optional<std::string>& text) { return text ? text->size() : 0; };
  return likely_tokens(size(request.options.prefix) + size(request.query) + request.texts[index].size(),
                       context);
}

void EncoderWorker::work(Lane& lane, const std::stop_token& stop) {
  while (wait_for_batch(lane, stop)) {
    Encodings encodings;
    std::optional<Error> error;
    try {
      const WorkWatch watch(lane.is_batch_unwanted, count_batch_work(lane));
      encodings = run_batch(lane);
    } catch (const Error& failure) {
      error = failure;
    } catch (const std::exception& failure) {
      error = Error(message_of(failure));
    }
    for (const std::shared_ptr<Job>& job : settle_batch(lane, encodings, error))
      job->listener(std::move(job->outcome));
  }
}

bool EncoderWorker::wait_for_batch(Lane& lane, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  const auto is_own = [&](const std::shared_ptr<Job>& job) { return &lanes_[job->lane] == &lane; };
  if (!has_work_.wait(lock, stop, [&] { return std::ranges::any_of(jobs_, is_own); })) return false;
  std::vector<std::shared_ptr<Job>> own;
  std::ranges::copy_if(jobs_, std::back_inserter(own), is_own);
  choose_batch(lane, std::move(own));
  lane.is_batch_unwanted = false;
  return true;
}

/// Jobs go in by the work that they have left, so a small one overtakes a large one. The oldest leads if the
/// last batch passed it over, so none starves. Others join only if they can end, and so hold nobody up.
void EncoderWorker::choose_batch(Lane& lane, std::vector<std::shared_ptr<Job>> order) const {
  const std::shared_ptr<Job> oldest = order.front();
  std::ranges::stable_sort(order.begin() + (lane.is_turn_of_oldest ? 1 : 0), order.end(), {},
                           &Job::cost_left);
  const Job& leader = *order.front();
  std::int64_t room = leader.is_suspect() ? 1 : batch_cost_;
  for (const std::shared_ptr<Job>& job : order) {
    const bool may_join = !job->is_suspect() && are_alike(leader.request(), job->request());
    if (job.get() != &leader && !may_join) continue;
    if (job.get() != &leader && job->cost_left > room) break;
    Part& part = lane.batch.emplace_back(Part{job});
    while (room > 0 && job->done() + part.count < job->request().size())
      room -= cost_of(job->request(), job->done() + part.count++);
  }
  lane.is_turn_of_oldest = std::ranges::count(lane.batch, oldest, &Part::job) == 0;
}

/// Texts are tokenized one by one, so the request with the longest answers for the memory.
MemoryTest EncoderWorker::count_batch_work(const Lane& lane) {
  const auto longest_text = [](const Part& part) {
    const std::span<const std::string> texts = part.job->request().texts;
    std::size_t longest = 0;
    if (texts.empty()) return longest;
    for (const std::string& text : texts.subspan(part.job->done(), part.count))
      longest = std::max(longest, text.size());
    return longest;
  };
  const EncoderRequest& request = std::ranges::max_element(lane.batch, {}, longest_text)->job->request();
  return request.count_work ? request.count_work() : nullptr;
}

Encodings EncoderWorker::run_batch(const Lane& lane) {
  std::vector<std::string> texts;
  std::vector<std::vector<TokenId>> token_ids;
  for (const auto& [job, count] : lane.batch) {
    append(texts, job->request().texts, job->done(), count);
    append(token_ids, job->request().token_ids, job->done(), count);
  }
  const EncoderRequest& leader = lane.batch.front().job->request();
  EncoderOptions options = leader.options;
  options.truncate = true;  // A job that forbids it must fail alone.
  options.cancel = &lane.is_batch_unwanted;
  if (leader.query) return encoder_.rerank(*leader.query, texts, options);
  return texts.empty() ? encoder_.embed(token_ids, options) : encoder_.embed(texts, options);
}

/// Returns the jobs that have ended.
std::vector<std::shared_ptr<EncoderWorker::Job>> EncoderWorker::settle_batch(
    Lane& lane, const Encodings& encodings, const std::optional<Error>& error) {
  const std::scoped_lock lock(mutex_);
  ++stats_.batches;
  std::vector<std::shared_ptr<Job>> ended;
  std::size_t first = 0;
  for (const Part& part : lane.batch) {
    Job& job = *part.job;
    if (!error) {
      take_rows(encodings, first, part);
    } else if (lane.batch.size() > 1 || part.count > 1) {
      job.suspects_end = job.done() + part.count;
    } else {
      job.outcome.error = error_at(fmt::format("the input at index {}", job.done()), *error);
    }
    first += part.count;
    const bool has_ended = job.outcome.error || job.done() == job.request().size();
    if (has_ended && jobs_.remove(part.job) > 0) ended.push_back(part.job);
  }
  lane.batch.clear();
  return ended;
}

void EncoderWorker::take_rows(const Encodings& encodings, std::size_t first, const Part& part) {
  Job& job = *part.job;
  Encodings& rows = job.outcome.encodings;
  rows.columns = encodings.columns;
  append(rows.values, encodings.values, first * rows.columns, part.count * rows.columns);
  for (std::size_t row = first; row < first + part.count; ++row) {
    if (std::ranges::binary_search(encodings.truncated, static_cast<std::int64_t>(row))) {
      rows.truncated.push_back(static_cast<std::int64_t>(job.done()));
      ++stats_.truncated_inputs;
    }
    job.cost_left -= cost_of(job.request(), job.done());
    rows.tokens.push_back(encodings.tokens[row]);
    ++stats_.inputs;
    stats_.tokens += encodings.tokens[row];
  }
  if (job.request().options.truncate || rows.truncated.empty()) return;
  job.outcome.error =
      Error(fmt::format("the input at index {} is longer than the context of {} tokens; shorten it, or have "
                        "it cut by setting truncate to true or by starting the server with --truncate",
                        rows.truncated.front(), encoder_.info().context),
            Error::Kind::context_overflow);
}

}  // namespace pestle::server
