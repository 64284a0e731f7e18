#include "engine/disk/disk_cache.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <stop_token>
#include <thread>
#include <tuple>
#include <utility>

#include "base/function_ref.hpp"
#include "engine/disk/part_file.hpp"

namespace pestle::engine {
namespace {

/// Of the backlog, between two steps: a few milliseconds' worth.
constexpr std::int64_t most_bytes_at_once = 16 << 20;
/// Bounds the memory of the lists themselves, should the disk hang.
constexpr std::int64_t most_jobs = 1 << 16;

}  // namespace

class DiskCache::Writer {
 public:
  explicit Writer(DiskCache& cache)
      : cache_(cache), thread_([this](const std::stop_token& stop) { run(stop); }) {}

  void save(PartToSave part) {
    Job job{std::move(part)};
    std::unique_lock lock(mutex_);
    if (unfinished_ >= most_jobs) return;
    ++unfinished_;
    // The next step may take the frames of a new window or checkpoint.
    if (job.part.is_new && has_room(job)) copy(job, lock);
    queue_.push_back(std::move(job));
    changed_.notify_all();
  }

  void copy_backlog() {
    std::unique_lock lock(mutex_);
    for (std::int64_t bytes = 0;
         bytes < most_bytes_at_once && !backlog_.empty() && has_room(backlog_.front());) {
      Job job = pop(backlog_);
      if (copy(job, lock)) {
        bytes += job.part.bytes;
        queue_.push_back(std::move(job));
      } else {
        --unfinished_;
      }
      changed_.notify_all();
    }
  }

  void flush() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return unfinished_ == 0; });
  }

  const pid_t process = ::getpid();
  std::mutex engine;

 private:
  struct Job {
    PartToSave part;
    std::unique_ptr<std::byte[]> copy;
  };

  static Job pop(std::deque<Job>& jobs) {
    Job job = std::move(jobs.front());
    jobs.pop_front();
    return job;
  }

  /// Returns whether it worked.
  bool attempt(FunctionRef<bool()> work) {
    try {
      return work();
    } catch (const std::exception& error) {
      cache_.failure_.note(fmt::format("--prefix-cache could not keep a prompt: {}", error.what()));
      return false;
    }
  }

  bool has_room(const Job& job) const {
    return copied_bytes_ == 0 || copied_bytes_ + job.part.bytes <= cache_.waiting_bytes_;
  }

  bool copy(Job& job, std::unique_lock<std::mutex>& lock) {
    lock.unlock();
    const bool is_copied = attempt([&] {
      job.copy = std::make_unique_for_overwrite<std::byte[]>(job.part.bytes);
      return job.part.copy(std::span(job.copy.get(), job.part.bytes));
    });
    if (!is_copied) job.copy.reset();
    lock.lock();
    if (is_copied) copied_bytes_ += job.part.bytes;
    return is_copied;
  }

  bool is_on_disk(const PartToSave& part) {
    const PrefixFolder& folder = cache_.folder_;
    if (!folder.touch(part.name, part.used)) return false;
    if (!part.is_new) return true;
    const PartFile::State state = PartFile::read(folder.path_of(part.name), part.bytes).state;
    if (state == PartFile::State::damaged) cache_.note_damage(part.name);
    return state == PartFile::State::sound;
  }

  /// Returns false if it takes a copy that the job lacks.
  bool finish(const Job& job) {
    const PartToSave& part = job.part;
    if (attempt([&] { return is_on_disk(part); })) return true;
    // A prompt's later pages count as used earlier, and are of no use without the one that was refused.
    if (part.used <= refused_ && refused_ <= std::chrono::system_clock::now()) return true;
    if (!job.copy) return false;
    const std::span<const std::byte> bytes(job.copy.get(), part.bytes);
    if (!attempt([&] { return cache_.folder_.write(part.name, bytes, part.used); })) refused_ = part.used;
    return true;
  }

  void take_job(std::unique_lock<std::mutex>& lock) {
    Job job = pop(queue_);
    lock.unlock();
    const bool is_finished = finish(job);
    const bool had_copy = std::exchange(job.copy, nullptr) != nullptr;
    lock.lock();
    if (had_copy) copied_bytes_ -= job.part.bytes;
    if (!is_finished) return backlog_.push_back(std::move(job));
    if (--unfinished_ == 0) changed_.notify_all();
  }

  /// An engine that is busy copies the backlog itself, after its step.
  void copy_backlog_if_idle(std::unique_lock<std::mutex>& lock) {
    if (const std::unique_lock idle_engine(engine, std::try_to_lock); idle_engine) {
      lock.unlock();
      copy_backlog();
      return lock.lock();
    }
    changed_.wait_for(lock, std::chrono::milliseconds(20));
  }

  void run(const std::stop_token& stop) {
    attempt([&] {
      cache_.folder_.tidy();
      return true;
    });
    std::unique_lock lock(mutex_);
    while (changed_.wait(lock, stop, [this] { return !queue_.empty() || !backlog_.empty(); })) {
      if (queue_.empty()) {
        copy_backlog_if_idle(lock);
      } else {
        take_job(lock);
      }
    }
  }

  DiskCache& cache_;
  PrefixFolder::Time refused_;  ///< When the last part that could not be written was used.

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Job> queue_;
  std::deque<Job> backlog_;  ///< Those that have neither a file nor a copy.
  std::int64_t unfinished_ = 0;
  std::int64_t copied_bytes_ = 0;
  std::jthread thread_;  ///< Once told to stop, it still finishes every job.
};

DiskCache::DiskCache(const std::filesystem::path& directory, std::uint64_t most_bytes, Observer observer,
                     std::int64_t waiting_bytes)
    : folder_(directory, most_bytes),
      observer_(std::move(observer)),
      waiting_bytes_(waiting_bytes),
      writer_(std::make_unique<Writer>(*this)) {}

DiskCache::~DiskCache() {
  abandon_writer_after_fork();
  writer_.reset();
  try {
    give_warnings();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): no caller is left to throw it to.
  }
}

/// The child has no thread to join, and the locks may be held for ever. The jobs are the parent's to finish.
void DiskCache::abandon_writer_after_fork() {
  if (writer_ && writer_->process != ::getpid()) std::ignore = writer_.release();
}

std::unique_lock<std::mutex> DiskCache::lock_engine() {
  abandon_writer_after_fork();
  if (!writer_) writer_ = std::make_unique<Writer>(*this);
  return std::unique_lock(writer_->engine);
}

void DiskCache::save(PartToSave part) { writer_->save(std::move(part)); }

void DiskCache::copy_backlog() { writer_->copy_backlog(); }

void DiskCache::flush() {
  if (writer_ && writer_->process == ::getpid()) writer_->flush();
}

void DiskCache::note_damage(const std::string& name) {
  damage_.note(fmt::format("{}: damaged, so its tokens are computed again", folder_.path_of(name).string()));
}

void DiskCache::give_warnings() {
  damage_.give(observer_);
  failure_.give(observer_);
}

void DiskCache::OneWarning::note(std::string message) {
  if (is_noted_.exchange(true)) return;
  message_ = std::move(message);
  is_due_ = true;
}

void DiskCache::OneWarning::give(const Observer& observer) {
  if (is_due_.exchange(false)) observer.warn(message_);
}

}  // namespace pestle::engine
