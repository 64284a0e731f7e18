// The ranks of a job, running models together. Rank 0 schedules and samples, and the others follow its
// orders.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "comm/host_share.hpp"
#include "comm/orders.hpp"
#include "compiler/sharding.hpp"
#include "device/device.hpp"
#include "loading/turns.hpp"
#include "pestle/model.hpp"

namespace pestle {

struct LoadedModel;
struct PreparedModel;

struct ModelChoice {
  std::string source;
  LoadOptions options;
  /// As for `load_decoder`. Rank 0's holds for all, since they have the same pages.
  std::optional<std::int64_t> kv_share;
};

/// It must outlive its models.
class Team {
 public:
  /// Every rank makes one, on the thread that will load its models. Of `options` it uses `threads` and the
  /// observer.
  Team(comm::Job& job, compiler::Split split, const LoadOptions& options);

  comm::Job& job() { return job_; }
  compiler::Shard shard() const { return {split_, job_.rank(), job_.size()}; }
  /// How many ranks, this one among them, run on its host.
  int host_ranks() const { return host_.ranks; }
  /// With this rank's threads and GPU.
  LoadOptions localize(LoadOptions options) const;
  /// Every rank calls it, with a device that was opened with localized options.
  device::Collectives& connect(device::Device& device, const Observer& observer);

  /// On rank 0. The others load what their `choose` gives for `index`. No model may have run yet.
  std::unique_ptr<LoadedModel> load(const ModelChoice& choice, int index);
  /// On rank 0, once no model runs. False if a load was cut short, and so the others cannot be told.
  bool dismiss();
  /// On the others, until they are dismissed.
  void follow(FunctionRef<ModelChoice(int index)> choose);

 private:
  class Followers;
  struct Part;

  /// Every rank calls these, one after the other.
  std::unique_ptr<device::Device> open(const LoadOptions& options);
  PreparedModel prepare(const std::filesystem::path& folder, std::unique_ptr<device::Device> device,
                        LoadOptions options, std::optional<std::int64_t> kv_share = {});

  Part load_part(const ModelChoice& choice);
  void obey(FunctionRef<ModelChoice(int index)> choose, std::vector<Part>& parts);

  comm::Job& job_;
  compiler::Split split_;
  comm::HostShare host_;
  comm::Orders orders_;
  Turns turns_;
  int models_ = 0;
  bool is_loading_ = false;
};

}  // namespace pestle
