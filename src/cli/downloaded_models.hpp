#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/hub/downloads.hpp"
#include "server/model_card.hpp"

namespace pestle::cli {

/// The models in the Hugging Face cache that Pestle can run. Each call looks at the cache anew, but a model's
/// headers are read again only if its files have changed. Any thread may call.
class DownloadedModels {
 public:
  std::vector<server::ModelCard> list() const;
  std::optional<server::ModelCard> find(std::string_view name) const;

 private:
  struct Known {
    server::ModelCard card;
    bool is_supported = false;
  };

  std::optional<server::ModelCard> card_of(const hub::DownloadedModel& download) const;

  mutable std::mutex mutex_;
  mutable std::map<std::string, Known> known_;
};

}  // namespace pestle::cli
