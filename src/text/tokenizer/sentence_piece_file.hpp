// SentencePiece's model file, a protocol buffer.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace pestle::text {

struct SentencePiece {
  enum class Kind : std::uint8_t { normal = 1, unknown, control, user_defined, unused, byte };

  std::string_view text;
  float score = 0;
  Kind kind = Kind::normal;
};

/// The views point into the file's bytes, which it holds.
class SentencePieceFile {
 public:
  /// Throws unless the file is whole, its model is BPE or Unigram, and its pieces are distinct UTF-8.
  explicit SentencePieceFile(const std::filesystem::path& path);
  SentencePieceFile(const SentencePieceFile&) = delete;
  SentencePieceFile& operator=(const SentencePieceFile&) = delete;

  std::string place;
  /// In the order of their ids.
  std::vector<SentencePiece> pieces;

  bool is_unigram = true;
  bool byte_fallback = false;
  /// Each is negative if the model has no such piece.
  std::int32_t unknown_id = 0;
  std::int32_t bos_id = 1;
  std::int32_t eos_id = 2;
  std::string_view unknown_piece = "<unk>";
  std::string_view bos_piece = "<s>";
  std::string_view eos_piece = "</s>";

  /// Empty if the text is not normalized.
  std::string_view character_map;
  bool adds_prefix = true;
  bool removes_extra_spaces = true;
  bool marks_spaces = true;

 private:
  void read_fields();
  void read_trainer(std::string_view message);
  void read_normalizer(std::string_view message);
  void validate() const;

  std::string bytes_;
};

}  // namespace pestle::text
