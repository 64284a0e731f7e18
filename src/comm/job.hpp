// The processes that a launcher started together.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "comm/watch.hpp"

namespace pestle::comm {

/// Whether `mpirun` or the like started this process.
bool has_launcher();

struct Setting {
  std::string name;
  std::string value;
};

/// One thread at a time may use it. No call waits for ever on a rank that is gone: `on_failure` comes first.
class Job {
 public:
  /// Waits for all ranks.
  explicit Job(const OnFailure& on_failure);

  int rank() const { return mpi_->rank(); }
  int size() const { return mpi_->size(); }
  Mpi& mpi() { return *mpi_; }
  const std::vector<std::string>& hosts() const { return hosts_; }

  /// Every rank calls it, and gets what each gave.
  std::vector<std::string> share(std::string_view own);
  std::vector<std::int64_t> share(std::int64_t own);
  /// Every rank calls it, with the same names. Rank 0 throws if a value differs.
  void require_same(std::span<const Setting> settings);

  [[noreturn]] void fail(const Error& cause) { watch_->fail(cause); }
  /// As `Watch` does.
  void add_check(std::function<void()> check) { watch_->add_check(std::move(check)); }
  /// Every rank calls it, once it has nothing more to send or receive. Without that, the launcher takes the
  /// end of the process for a failure, and ends the others.
  void finish();

 private:
  std::string name_of(int rank) const;
  /// `own` goes to every rank, and `all` has room for what each sends.
  void swap_all(std::span<const std::byte> own, std::span<const std::span<std::byte>> all);

  std::unique_ptr<Mpi> mpi_;
  std::vector<std::string> hosts_;
  std::unique_ptr<Watch> watch_;
};

}  // namespace pestle::comm
