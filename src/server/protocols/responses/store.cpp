#include "server/protocols/responses/store.hpp"

#include <iterator>
#include <utility>

namespace pestle::server::responses {
namespace {

std::size_t text_bytes(const text::TextPart& part) { return part.text.size(); }
std::size_t text_bytes(const text::ThinkingPart& part) { return part.text.size(); }
std::size_t text_bytes(const text::ResultPart& part) { return part.id.size(); }
std::size_t text_bytes(const text::PicturePart& part) {
  return part.file.name.size() + part.fault.size() + (part.file.bytes ? part.file.bytes->size() : 0);
}
std::size_t text_bytes(const text::CallPart& part) {
  return part.id.size() + part.name.size() + part.arguments.dump().size();
}

std::size_t bytes_of(const StoredResponse& response) {
  // With the allocator's share, and the containers' spare room.
  std::size_t bytes = 4 * sizeof response + response.json.size();
  for (const text::Turn& turn : response.input) {
    bytes += 2 * sizeof turn;
    for (const text::Part& part : turn.parts)
      bytes += 2 * sizeof part + std::visit([](const auto& own) { return text_bytes(own); }, part);
  }
  return bytes;
}

}  // namespace

Store& Store::shared() {
  static Store store;
  return store;
}

void Store::add(StoredResponse response) {
  const std::size_t bytes = bytes_of(response);
  if (bytes > most_bytes) return;
  const std::scoped_lock lock(mutex_);
  while (bytes_ + bytes > most_bytes) erase(std::prev(entries_.end()));
  entries_.push_front({std::make_shared<const StoredResponse>(std::move(response)), bytes});
  bytes_ += bytes;
  by_id_.emplace(entries_.front().response->id, entries_.begin());
}

std::shared_ptr<const StoredResponse> Store::find(std::string_view id) {
  const std::scoped_lock lock(mutex_);
  const auto found = by_id_.find(id);
  if (found == by_id_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found->second);
  return found->second->response;
}

bool Store::remove(std::string_view id) {
  const std::scoped_lock lock(mutex_);
  const auto found = by_id_.find(id);
  if (found == by_id_.end()) return false;
  erase(found->second);
  return true;
}

void Store::erase(Entries::iterator entry) {
  bytes_ -= entry->bytes;
  by_id_.erase(entry->response->id);
  entries_.erase(entry);
}

}  // namespace pestle::server::responses
