// A view of a JSON value that knows its place in its file. It is backed by simdjson, because a vocabulary
// is megabytes long and is read at every start.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "pestle/common.hpp"

namespace pestle::text {

inline constexpr std::size_t max_tokenizer_file_bytes = std::size_t{256} << 20;
inline constexpr TokenId max_token_id = (1 << 24) - 1;

/// Every accessor throws an error that names the file and the field if the value is of another type.
/// A member that is null counts as absent. Strings last as long as any field of their document.
class Field {
 public:
  static Field read(const std::filesystem::path& path);
  static Field parse(std::string_view json, std::string origin);

  bool is_string() const;
  bool is_object() const;
  bool is_list() const;
  /// Whether this object has the member, written as null.
  bool is_null(std::string_view key) const;
  std::string json() const;
  std::string_view string() const;
  /// A string of exactly one character.
  std::string_view character() const;
  double number() const;
  std::size_t count() const;
  TokenId id() const;

  /// The number of items or members.
  std::size_t size() const;
  std::vector<Field> items() const;
  std::vector<std::pair<std::string_view, Field>> members() const;
  std::optional<Field> find(std::string_view key) const;
  Field operator[](std::string_view key) const;
  bool flag(std::string_view key, bool fallback) const;
  std::string_view string(std::string_view key, std::string_view fallback) const;

  /// Walks an object of tokens and their ids without making a field of each.
  void for_each_token(const std::function<void(std::string_view, TokenId)>& visit) const;
  /// Walks a list of tokens with their scores, each `["a", -1.5]`.
  void for_each_scored_token(const std::function<void(std::string_view, double)>& visit) const;
  /// Walks a list of merges, each `"a b"` or `["a", "b"]`.
  void for_each_merge(const std::function<void(std::string_view, std::string_view)>& visit) const;

  /// The file and the path within it, to start a message with.
  std::string place() const;
  [[noreturn]] void reject(std::string_view problem) const;
  /// Refuses this string as the name of a kind that is not among `supported`.
  [[noreturn]] void reject_kind(std::string_view supported) const;

 private:
  struct Node;
  explicit Field(Node node);

  std::shared_ptr<const Node> node_;
};

/// The halves of a merge written `"a b"`, unless it is written otherwise.
std::optional<std::pair<std::string_view, std::string_view>> split_merge(std::string_view line);

/// The steps of a component in order, with each `Sequence` replaced by those that it lists under `key`.
std::vector<Field> steps_of(const std::optional<Field>& component, std::string_view key);

}  // namespace pestle::text
