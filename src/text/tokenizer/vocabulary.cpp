#include "text/tokenizer/vocabulary.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "text/tokenizer/hash.hpp"

namespace pestle::text {

Vocabulary::Vocabulary(std::size_t capacity) : slots_(std::bit_ceil(capacity + capacity / 2 + 1)) {
  constexpr std::size_t typical_token_bytes = 12;
  records_.reserve(capacity * (sizeof(Header) + typical_token_bytes));
  offset_of_id_.reserve(capacity);
}

Vocabulary::Vocabulary(const Field& tokens) : Vocabulary(tokens.size()) {
  std::vector<Slot> stored;
  stored.reserve(tokens.size());
  tokens.for_each_token([&](std::string_view token, TokenId id) { stored.push_back(store(token, id)); });
  index_all(stored);
}

Vocabulary::Vocabulary(std::span<const std::string_view> tokens) : Vocabulary(tokens.size()) {
  std::vector<Slot> stored;
  stored.reserve(tokens.size());
  for (const std::string_view token : tokens)
    stored.push_back(store(token, static_cast<TokenId>(stored.size())));
  index_all(stored);
}

void Vocabulary::index_all(std::span<const Slot> stored) {
  for (std::size_t i = 0; i < stored.size(); ++i) {
    const Slot& ahead = stored[std::min(i + prefetch_distance, stored.size() - 1)];
    __builtin_prefetch(&slots_[ahead.hash & (slots_.size() - 1)]);
    index(stored[i]);
  }
}

inline Vocabulary::Header Vocabulary::header_at(std::uint32_t offset) const {
  Header header{};
  std::memcpy(&header, records_.data() + offset - sizeof header, sizeof header);
  return header;
}

inline std::string_view Vocabulary::token_at(std::uint32_t offset) const {
  return {records_.data() + offset, header_at(offset).size};
}

inline std::size_t Vocabulary::probe(std::string_view token, std::uint32_t hash) const {
  const std::size_t mask = slots_.size() - 1;
  for (std::size_t i = hash & mask;; i = (i + 1) & mask) {
    const Slot& slot = slots_[i];
    if (slot.offset == 0 || (slot.hash == hash && token_at(slot.offset) == token)) return i;
  }
}

Vocabulary::Slot Vocabulary::store(std::string_view token, TokenId id) {
  const Header header{id, static_cast<std::uint32_t>(token.size())};
  records_.append(std::bit_cast<std::array<char, sizeof header>>(header).data(), sizeof header);
  const auto offset = static_cast<std::uint32_t>(records_.size());
  records_ += token;
  while (offset_of_id_.size() <= static_cast<std::size_t>(id)) offset_of_id_.push_back(0);
  offset_of_id_[id] = offset;
  return {static_cast<std::uint32_t>(hash_text(token)), offset};
}

void Vocabulary::index(Slot stored) {
  Slot& slot = slots_[probe(token_at(stored.offset), stored.hash)];
  if (slot.offset == 0) ++count_;
  slot = stored;
}

void Vocabulary::add(std::string_view token, TokenId id) { index(store(token, id)); }

std::optional<TokenId> Vocabulary::find(std::string_view token) const {
  const Slot& slot = slots_[probe(token, static_cast<std::uint32_t>(hash_text(token)))];
  return slot.offset == 0 ? std::nullopt : std::optional(header_at(slot.offset).id);
}

std::optional<std::string_view> Vocabulary::token(TokenId id) const {
  if (static_cast<std::size_t>(id) >= offset_of_id_.size() || offset_of_id_[id] == 0) return std::nullopt;
  return token_at(offset_of_id_[id]);
}

}  // namespace pestle::text
