#include "requests/request_pictures.hpp"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include "base/error.hpp"
#include "base/work_watch.hpp"

namespace pestle {
namespace {

/// A small file may resize to many tiles. Beyond this, waiting requests have theirs made again in their turn.
constexpr std::int64_t max_waiting_bytes = 256 << 20;

std::int64_t pixel_bytes(const PreparedPicture& picture) {
  std::int64_t bytes = 0;
  for (const media::Picture& tile : picture.tiles) bytes += std::ssize(tile.pixels);
  return bytes;
}

std::string as_text(const engine::Digest& digest) { return {digest.begin(), digest.end()}; }

}  // namespace

RequestPictures::RequestPictures(const LoadedModel& model, const GenerateOptions& options) : model_(model) {
  if (options.pictures.empty()) return;
  if (!model.tower) reject_argument("the request has pictures, but the model takes only text");
  require_few_pictures(options.pictures.size());
  const PictureEncoder& encoder = *model.tower->encoder;
  for (const PictureFile& file : options.pictures) {
    Item item{file, read_picture(file, [&](std::string_view bytes) { return encoder.describe(bytes); })};
    const auto same =
        std::ranges::find(items_, item.info.hash, [](const Item& own) { return own.info.hash; });
    order_.push_back(same - items_.begin());
    if (same != items_.end()) continue;
    if (options.cache_prompt) item.cache_key = engine::sha256(as_text(item.info.hash) + options.cache_salt);
    find_in_cache(items_.emplace_back(std::move(item)));
  }
  if (encoder.columns() != model.tower->input.columns) {
    fail("the vision tower gives rows of {} values, but the language model takes {}", encoder.columns(),
         model.tower->input.columns);
  }
  const std::optional<TokenId> token = model.tokenizer.pipeline.find_token(encoder.row_token());
  if (!token) fail("the model's tokenizer has no token {} for pictures", encoder.row_token());
  row_token_ = *token;
}

RequestPictures::~RequestPictures() {
  for (Item& item : items_) drop_prepared(item);
}

bool RequestPictures::find_in_cache(Item& item) {
  if (item.cache_key) item.rows = model_.tower->cache.find(*item.cache_key);
  return item.rows != nullptr;
}

void RequestPictures::prepare(Item& item) {
  item.prepared =
      read_picture(item.file, [&](std::string_view bytes) { return model_.tower->encoder->prepare(bytes); });
  model_.tower->waiting_bytes += pixel_bytes(*item.prepared);
}

void RequestPictures::drop_prepared(Item& item) {
  if (item.prepared) model_.tower->waiting_bytes -= pixel_bytes(*item.prepared);
  item.prepared.reset();
}

void RequestPictures::prepare() {
  for (Item& item : items_) {
    if (item.rows) continue;
    check_work();
    prepare(item);
    if (model_.tower->waiting_bytes > max_waiting_bytes) drop_prepared(item);
  }
}

bool RequestPictures::are_encoded() const {
  return std::ranges::all_of(items_, [](const Item& item) { return item.rows != nullptr; });
}

void RequestPictures::encode_some() {
  LoadedTower& tower = *model_.tower;
  Item& item = *std::ranges::find(items_, nullptr, &Item::rows);
  // An earlier request may have brought the same picture.
  if (next_tile_ == 0 && find_in_cache(item)) return drop_prepared(item);
  if (!item.prepared) prepare(item);
  rows_so_far_.resize(item.info.rows * tower.input.columns);
  {
    // The disk cache's thread uses the device too.
    engine::DiskCache* const disk = model_.engine->disk_cache();
    const std::unique_lock lock = disk != nullptr ? disk->lock_engine() : std::unique_lock<std::mutex>();
    next_tile_ = tower.encoder->encode(item.prepared.value(), next_tile_, rows_so_far_);
  }
  if (next_tile_ < item.info.tiles) return;
  // One would spoil the text of the other requests in its step.
  if (!std::ranges::all_of(rows_so_far_, [](float value) { return std::isfinite(value); }))
    fail("{}: the vision tower gave values that are not finite", item.file.name);
  item.rows = std::make_shared<const std::vector<float>>(std::exchange(rows_so_far_, {}));
  next_tile_ = 0;
  drop_prepared(item);
  ++tower.encoded_pictures;
  if (item.cache_key) tower.cache.add(*item.cache_key, item.rows);
}

engine::PictureRuns RequestPictures::runs_in(std::span<const TokenId> prompt) const {
  engine::PictureRuns runs;
  if (order_.empty()) return runs;
  std::int64_t rows = 0;
  for (const std::size_t index : order_) rows += items_[index].info.rows;
  if (const std::int64_t tokens = std::ranges::count(prompt, row_token_); tokens != rows) {
    reject_argument("the prompt has {} of the token {}, but its pictures need {}", tokens,
                    model_.tower->encoder->row_token(), rows);
  }
  const models::PictureInput& input = model_.tower->input;
  engine::Digest key{};
  auto next = prompt.begin();
  for (const std::size_t index : order_) {
    const Item& item = items_[index];
    key = engine::sha256(as_text(key) + as_text(item.info.hash));
    for (std::int64_t row = 0; row < item.info.rows;) {
      const auto first = std::find(next, prompt.end(), row_token_);
      next =
          std::find_if(first, first + (item.info.rows - row), [&](TokenId id) { return id != row_token_; });
      engine::PictureRun& run =
          runs.each.emplace_back(engine::PictureRun{.tokens = {first - prompt.begin(), next - prompt.begin()},
                                                    .columns = input.columns,
                                                    .grid_width = item.info.grid.width,
                                                    .key = key,
                                                    .token = input.token,
                                                    .is_seen_whole = input.is_seen_whole});
      if (item.rows) run.rows = {item.rows, item.rows->data() + row * input.columns};
      row += run.tokens.size();
    }
  }
  return runs;
}

}  // namespace pestle
