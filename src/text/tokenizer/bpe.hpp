// Byte-pair encoding.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/field.hpp"
#include "text/tokenizer/merges.hpp"
#include "text/tokenizer/model.hpp"

namespace pestle::text {

struct BpeOptions {
  std::optional<std::string> unknown_token;
  std::string continuing_prefix;
  std::string final_suffix;
  bool fuse_unknown = false;
  bool byte_fallback = false;
  bool ignore_merges = false;
};

/// `merges` are in the order of their ranks, and `place` starts its errors.
std::unique_ptr<const Model> make_bpe(Vocabulary vocabulary, std::vector<Merge> merges, BpeOptions options,
                                      std::string place);

/// From the `model` of tokenizer.json.
std::unique_ptr<const Model> read_bpe(const Field& model);

/// From merges that are written `"a b"`. `place` starts its errors.
std::unique_ptr<const Model> read_bpe(Vocabulary vocabulary, std::span<const std::string_view> merges,
                                      BpeOptions options, const std::string& place);

/// From vocab.json and merges.txt.
std::unique_ptr<const Model> read_bpe(const std::filesystem::path& vocabulary_file,
                                      const std::filesystem::path& merges_file);

}  // namespace pestle::text
