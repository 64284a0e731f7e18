#include "comm/watch.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <chrono>

#include "base/stopwatch.hpp"

namespace pestle::comm {
namespace {

constexpr std::chrono::duration<double> beat{0.25};
constexpr std::chrono::duration<double> beat_at_the_end{0.002};

}  // namespace

struct Watch::Note {
  State state = State::alive;
  Error::Kind kind = Error::Kind::failed;
  std::array<char, 1022> cause{};
};

struct Watch::Peer {
  int rank = 0;
  Note heard;
  Note said;
  Requests hearing;
  Requests saying;
  double silent_seconds = 0;

  bool is_done() const {
    return heard.state == State::left && hearing.empty() && said.state == State::left && saying.empty();
  }
};

Watch::Watch(Mpi& mpi, std::vector<std::string> names, double patience, OnFailure on_failure)
    : mpi_(mpi),
      names_(std::move(names)),
      patience_(patience),
      on_failure_(std::move(on_failure)),
      thread_([this] { keep_watch(); }) {}

Watch::~Watch() {
  change(State::stopped);
  if (thread_.joinable()) thread_.join();
}

void Watch::change(State state) {
  const std::scoped_lock lock(mutex_);
  state_ = state;
  changed_.notify_all();
}

void Watch::record(const Error& cause) {
  if (mpi_.rank() == 0) on_failure_(cause);
  if (!cause_) cause_.emplace(fmt::format("{}: {}", names_[mpi_.rank()], cause.what()), cause.kind());
  state_ = State::failed;
  changed_.notify_all();
}

void Watch::fail(const Error& cause) {
  std::unique_lock lock(mutex_);
  record(cause);
  while (true) changed_.wait(lock);
}

void Watch::add_check(std::function<void()> check) {
  const std::scoped_lock lock(mutex_);
  checks_.push_back(std::move(check));
}

void Watch::leave() {
  change(State::left);
  thread_.join();
}

void Watch::keep_watch() {
  std::vector<Peer> peers(mpi_.rank() == 0 ? mpi_.size() - 1 : 1);
  for (int i = 0; i < std::ssize(peers); ++i) {
    peers[i].rank = mpi_.rank() == 0 ? i + 1 : 0;
    mpi_.receive(Tag::watch, peers[i].rank, std::as_writable_bytes(std::span(&peers[i].heard, 1)),
                 peers[i].hearing);
  }
  std::unique_lock lock(mutex_);
  while (state_ != State::stopped) {
    try {
      for (const auto& check : checks_) check();
    } catch (const Error& error) {
      record(error);
    }
    for (Peer& peer : peers) speak(peer);
    if (state_ == State::left && std::ranges::all_of(peers, &Peer::is_done)) return;
    const Stopwatch pause;
    changed_.wait_for(lock, state_ == State::alive ? beat : beat_at_the_end);
    // If the whole job was suspended, that time counts against nobody.
    for (Peer& peer : peers) listen(peer, std::min(pause.seconds(), 2 * beat.count()));
  }
}

void Watch::speak(Peer& peer) {
  if (!mpi_.test(peer.saying) || peer.said.state != State::alive) return;
  peer.said.state = state_;
  if (cause_) {
    peer.said.kind = cause_->kind();
    std::string_view(cause_->what()).copy(peer.said.cause.data(), peer.said.cause.size() - 1);
  }
  mpi_.send(Tag::watch, peer.rank, std::as_bytes(std::span(&peer.said, 1)), peer.saying);
}

void Watch::listen(Peer& peer, double seconds) {
  if (peer.hearing.empty()) return;
  peer.silent_seconds += seconds;
  // The first test may only bring the message in.
  while (mpi_.test(peer.hearing) || mpi_.test(peer.hearing)) {
    peer.silent_seconds = 0;
    if (peer.heard.state == State::failed) on_failure_(Error(peer.heard.cause.data(), peer.heard.kind));
    if (peer.heard.state == State::left) return;
    mpi_.receive(Tag::watch, peer.rank, std::as_writable_bytes(std::span(&peer.heard, 1)), peer.hearing);
  }
  if (peer.silent_seconds < patience_) return;
  on_failure_(cause_.value_or(
      Error(fmt::format("{} has not answered for {} s: it has died or been stopped, or the network is down",
                        names_[peer.rank], patience_))));
}

}  // namespace pestle::comm
