// What the small JSON files beside a vocabulary say.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/added_tokens.hpp"
#include "text/tokenizer/field.hpp"
#include "text/tokenizer/post_processor.hpp"

namespace pestle::text {

/// An empty object if there is no such file.
Field read_if_present(const std::filesystem::path& path);

/// A token is written as its text, or as an object with flags.
AddedToken read_added_token(const Field& field, bool special_by_default = false);
/// Appends those of `more` whose content is new.
void append_new(std::vector<AddedToken>& tokens, std::vector<AddedToken> more);

/// The class that has no steps of its own, and runs what the files describe.
inline constexpr std::string_view plain_tokenizer_class = "PreTrained";

/// The class that transformers' AutoTokenizer picks, as `Llama` for LlamaTokenizerFast. It is empty if the
/// files name neither a class nor a type of model. `config` is tokenizer_config.json.
std::string read_tokenizer_class(const std::filesystem::path& folder, const Field& config);

/// A class's own values for keys such as `eos_token`.
using NamedDefaults = std::map<std::string, std::string, std::less<>>;

/// What tokenizer_config.json, special_tokens_map.json and added_tokens.json say of tokens.
class TokenSettings {
 public:
  TokenSettings(const std::filesystem::path& folder, const Field& config, NamedDefaults defaults = {});

  /// The text and the id of a named token, such as `eos_token`. Both throw if there is none.
  std::string content(std::string_view key) const;
  TokenId id(std::string_view key, const AddedTokens& tokens) const;
  /// What `add_bos_token` and `add_eos_token` put around a text.
  PostProcessor stated_ends(const AddedTokens& tokens, bool usually_adds_bos = false) const;

  /// Those that the files give an id.
  std::vector<AddedToken> listed_tokens() const;
  /// The tokens of tokenizer.json, and then the listed, named and extra ones that are new. The vocabulary's
  /// `usual_extras` count unless the config has its own.
  std::vector<AddedToken> added_tokens(std::vector<AddedToken> tokens = {},
                                       std::vector<AddedToken> usual_extras = {}) const;

 private:
  std::optional<AddedToken> named(std::string_view key) const;
  std::vector<AddedToken> named_tokens() const;

  Field config_;
  /// As in transformers, these two count only beside a config of the older kind, and are otherwise empty.
  Field token_map_;
  Field numbered_;
  NamedDefaults defaults_;
};

}  // namespace pestle::text
