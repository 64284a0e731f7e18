#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pestle/common.hpp"
#include "text/tokenizer/field.hpp"

namespace pestle::text {

/// Tokens and their ids, in both directions, in three flat arrays.
class Vocabulary {
 public:
  /// There is room for `capacity` calls of `add`.
  explicit Vocabulary(std::size_t capacity);
  /// Reads an object of tokens and their ids.
  explicit Vocabulary(const Field& tokens);
  /// Numbers the tokens from 0.
  explicit Vocabulary(std::span<const std::string_view> tokens);

  /// A token that is added twice keeps its later id.
  void add(std::string_view token, TokenId id);

  std::optional<TokenId> find(std::string_view token) const;
  std::optional<std::string_view> token(TokenId id) const;
  /// The number of distinct tokens, which is less than `id_limit` if some ids are unused.
  std::size_t count() const { return count_; }
  std::size_t id_limit() const { return offset_of_id_.size(); }

 private:
  /// In `records_`, each token's bytes follow one of these.
  struct Header {
    TokenId id;
    std::uint32_t size;
  };
  struct Slot {
    std::uint32_t hash = 0;
    /// Where the token's bytes start in `records_`; 0 in an empty slot.
    std::uint32_t offset = 0;
  };

  /// Makes a token known by its id, and returns what `index` needs to make it known by its text.
  Slot store(std::string_view token, TokenId id);
  void index(Slot stored);
  void index_all(std::span<const Slot> stored);
  Header header_at(std::uint32_t offset) const;
  std::string_view token_at(std::uint32_t offset) const;
  /// The index of the slot that holds `token`, or else of the empty one that would.
  std::size_t probe(std::string_view token, std::uint32_t hash) const;

  std::string records_;
  std::vector<Slot> slots_;
  std::vector<std::uint32_t> offset_of_id_;
  std::size_t count_ = 0;
};

}  // namespace pestle::text
