#include "text/tokenizer/word_piece.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "text/tokenizer/prefix_finder.hpp"
#include "text/tokenizer/token_file.hpp"

namespace pestle::text {
namespace {

struct WordPieceOptions {
  std::string unknown_token;
  std::string continuing_prefix = "##";
  std::size_t max_word_characters = 100;
};

class WordPiece final : public Model {
 public:
  WordPiece(Vocabulary vocabulary, WordPieceOptions options, std::string place)
      : options_(std::move(options)), place_(std::move(place)), vocabulary_(std::move(vocabulary)) {}

  const Vocabulary& vocabulary() const override { return vocabulary_; }
  std::unique_ptr<Encoder> encoder(TokenFilter is_reserved, std::size_t /*max_ids*/) const override {
    return std::make_unique<WordPieceEncoder>(*this, std::move(is_reserved));
  }
  /// Inside a word, what came before counts towards the length that makes it unknown.
  bool starts_afresh(TokenId id) const override {
    const std::optional<std::string_view> token = vocabulary_.token(id);
    return !token || !token->starts_with(options_.continuing_prefix);
  }

 private:
  class WordPieceEncoder final : public Encoder {
   public:
    WordPieceEncoder(const WordPiece& model, TokenFilter is_reserved)
        : model_(model), is_reserved_(std::move(is_reserved)) {}

    std::size_t encode(std::string_view word, std::vector<TokenId>& ids) override {
      const std::size_t start = ids.size();
      if (model_.is_too_long(word) || !append_pieces(word, ids)) {
        ids.resize(start);
        ids.push_back(model_.unknown_id());
      }
      return 0;
    }

   private:
    /// Returns whether pieces cover the whole word.
    bool append_pieces(std::string_view word, std::vector<TokenId>& ids) {
      if (const auto whole = model_.vocabulary_.find(word); whole && !is_reserved(*whole)) {
        ids.push_back(*whole);
        return true;
      }
      const std::string& prefix = model_.options_.continuing_prefix;
      scratch_.assign(prefix).append(word);
      for (std::size_t done = 0; done < word.size();) {
        // The prefix is written over what is done, just before the rest of the word.
        std::ranges::copy(prefix, scratch_.data() + done);
        const std::size_t marked = done == 0 ? 0 : prefix.size();
        const std::string_view rest = done == 0 ? word : std::string_view(scratch_).substr(done);
        std::size_t longest = 0;
        TokenId piece = 0;
        model_.finder_.for_each(rest, [&](std::size_t size, TokenId id) {
          if (size <= marked || is_reserved(id)) return;
          longest = size - marked;
          piece = id;
        });
        if (longest == 0) return false;
        ids.push_back(piece);
        done += longest;
      }
      return true;
    }

    bool is_reserved(TokenId id) const { return is_reserved_ && is_reserved_(id); }

    const WordPiece& model_;
    TokenFilter is_reserved_;
    std::string scratch_;
  };

  bool is_too_long(std::string_view word) const {
    const std::size_t most = options_.max_word_characters;
    return word.size() > most && word.size() - std::ranges::count_if(word, utf8::is_continuation) > most;
  }

  TokenId unknown_id() const {
    const std::optional<TokenId> id = vocabulary_.find(options_.unknown_token);
    if (!id) {
      fail("{}: the text needs the unk_token \"{}\", which is not in the vocabulary", place_,
           options_.unknown_token);
    }
    return *id;
  }

  WordPieceOptions options_;
  std::string place_;
  Vocabulary vocabulary_;
  PrefixFinder finder_{vocabulary_};
};

}  // namespace

std::unique_ptr<const Model> make_word_piece(Vocabulary vocabulary, std::string unknown_token,
                                             const std::string& place) {
  return std::make_unique<WordPiece>(std::move(vocabulary),
                                     WordPieceOptions{.unknown_token = std::move(unknown_token)}, place);
}

std::unique_ptr<const Model> read_word_piece(const Field& model) {
  WordPieceOptions options{.unknown_token = std::string(model.string("unk_token", "[UNK]")),
                           .continuing_prefix = std::string(model.string("continuing_subword_prefix", "##"))};
  if (const auto most = model.find("max_input_chars_per_word")) options.max_word_characters = most->count();
  return std::make_unique<WordPiece>(Vocabulary(model["vocab"]), std::move(options), model.place());
}

std::unique_ptr<const Model> read_word_piece(const std::filesystem::path& file, std::string unknown_token) {
  return make_word_piece(Vocabulary(TokenFile(file).lines()), std::move(unknown_token), file.string());
}

}  // namespace pestle::text
