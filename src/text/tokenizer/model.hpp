// The step that turns one word into ids.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "pestle/common.hpp"
#include "text/tokenizer/vocabulary.hpp"

namespace pestle::text {

using TokenFilter = std::function<bool(TokenId)>;

class Model {
 public:
  /// Holds the working memory of one call, and so belongs to one thread.
  class Encoder {
   public:
    virtual ~Encoder() = default;
    /// Appends the ids of `word`, and returns how many characters were dropped for want of a token.
    virtual std::size_t encode(std::string_view word, std::vector<TokenId>& ids) = 0;
  };

  virtual ~Model() = default;
  virtual const Vocabulary& vocabulary() const = 0;
  /// The id of the first added token that is not in the vocabulary.
  virtual std::size_t size() const { return vocabulary().count(); }
  /// The encoder joins no characters into a token that `is_reserved`, if that is given. A word that is
  /// sure to have more than `max_ids` ids may get any ids, so long as they are more than that.
  virtual std::unique_ptr<Encoder> encoder(TokenFilter is_reserved, std::size_t max_ids) const = 0;
  /// The length of a leading part of `word` whose ids do not depend on the rest, nor the rest's on it.
  /// Where no pre-tokenizer splits the text, this is what makes words short enough to cache.
  virtual std::size_t independent_prefix(std::string_view word) const { return word.size(); }
  /// Whether two texts that have this id at one place have the same ids after it, whatever follows.
  virtual bool starts_afresh(TokenId /*id*/) const { return false; }
};

}  // namespace pestle::text
