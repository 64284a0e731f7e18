// A request's pictures, on their way from files to the rows that the engine takes.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "loading/loaded_model.hpp"
#include "loading/loaded_tower.hpp"

namespace pestle {

class RequestPictures {
 public:
  /// Reads the files' headers, and looks in the cache. Any thread may call it.
  RequestPictures(const LoadedModel& model, const GenerateOptions& options);
  RequestPictures(const RequestPictures&) = delete;
  RequestPictures& operator=(const RequestPictures&) = delete;
  ~RequestPictures();

  /// Decodes and resizes those that the cache lacks, so that a bad file is refused before anything runs, and
  /// the request loop is spared the work.
  void prepare();

  bool are_encoded() const;
  /// For whoever has the model: a tile or a few.
  void encode_some();

  /// Throws unless the prompt has a token for each row. The runs have their rows once all are encoded.
  engine::PictureRuns runs_in(std::span<const TokenId> prompt) const;

 private:
  /// One that the request has several times is here once.
  struct Item {
    PictureFile file;
    PictureInfo info;
    std::optional<engine::Digest> cache_key;
    std::optional<PreparedPicture> prepared;
    PictureRows rows;
  };

  bool find_in_cache(Item& item);
  void prepare(Item& item);
  void drop_prepared(Item& item);

  const LoadedModel& model_;
  std::vector<Item> items_;
  std::vector<std::size_t> order_;  ///< The item of each picture.
  TokenId row_token_ = 0;
  // Of the first item that has no rows.
  std::vector<float> rows_so_far_;
  std::int64_t next_tile_ = 0;
};

}  // namespace pestle
