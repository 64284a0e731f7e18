// The numbers of the fields are those of sentencepiece_model.proto.
#include "text/tokenizer/sentence_piece_file.hpp"

#include <cmath>
#include <cstddef>
#include <protozero/exception.hpp>
#include <protozero/pbf_reader.hpp>
#include <protozero/types.hpp>
#include <utility>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/utf8.hpp"
#include "formats/lfs_pointer.hpp"
#include "text/tokenizer/vocabulary.hpp"

namespace pestle::text {
namespace {

constexpr std::size_t max_sentence_piece_file_bytes = std::size_t{64} << 20;
constexpr std::size_t max_sentence_pieces = std::size_t{1} << 22;
/// The trainer allows 512 characters. Finding a piece's merges takes time that grows with the square.
constexpr std::size_t max_sentence_piece_bytes = 2048;

constexpr std::uint32_t number_field(std::uint32_t number) {
  return protozero::tag_and_type(number, protozero::pbf_wire_type::varint);
}
constexpr std::uint32_t float_field(std::uint32_t number) {
  return protozero::tag_and_type(number, protozero::pbf_wire_type::fixed32);
}
constexpr std::uint32_t bytes_field(std::uint32_t number) {
  return protozero::tag_and_type(number, protozero::pbf_wire_type::length_delimited);
}

std::string_view take_field_bytes(protozero::pbf_reader& reader) {
  const protozero::data_view view = reader.get_view();
  return {view.data(), view.size()};
}

/// `get_bool` reads a byte before it checks that there is one.
bool take_field_flag(protozero::pbf_reader& reader) { return reader.get_uint64() != 0; }

SentencePiece read_sentence_piece_entry(std::string_view message, const std::string& place) {
  SentencePiece piece;
  for (protozero::pbf_reader reader(message.data(), message.size()); reader.next();) {
    switch (reader.tag_and_type()) {
      case bytes_field(1): piece.text = take_field_bytes(reader); break;
      case float_field(2): piece.score = reader.get_float(); break;
      case number_field(3): {
        const std::int32_t kind = reader.get_enum();
        if (kind < 1 || kind > static_cast<int>(SentencePiece::Kind::byte))
          fail("{}: a piece has the unknown type {}", place, kind);
        piece.kind = static_cast<SentencePiece::Kind>(kind);
        break;
      }
      default: reader.skip();
    }
  }
  return piece;
}

}  // namespace

SentencePieceFile::SentencePieceFile(const std::filesystem::path& path)
    : place(path.string()), bytes_(read_file(path, max_sentence_piece_file_bytes)) {
  if (bytes_.empty()) fail("{}: the file is empty; download it again", place);
  refuse_lfs_pointer(bytes_, place);
  // Llama 3's file of the same name lists tokens in Base64, from "!" or from the zero byte on.
  if (bytes_.starts_with("IQ== 0") || bytes_.starts_with("AA== 0"))
    fail("{}: this is a tiktoken vocabulary, which is not supported; the folder needs tokenizer.json", place);
  try {
    read_fields();
  } catch (const protozero::exception& error) {
    fail("{}: the file is damaged, or is not a SentencePiece model ({})", place, error.what());
  }
  validate();
}

void SentencePieceFile::read_fields() {
  bool has_trainer = false;
  bool has_normalizer = false;
  for (protozero::pbf_reader reader(bytes_); reader.next();) {
    switch (reader.tag_and_type()) {
      case bytes_field(1):
        if (pieces.size() == max_sentence_pieces) fail("{}: has more than {} pieces", place, pieces.size());
        pieces.push_back(read_sentence_piece_entry(take_field_bytes(reader), place));
        break;
      case bytes_field(2):
        read_trainer(take_field_bytes(reader));
        has_trainer = true;
        break;
      case bytes_field(3):
        read_normalizer(take_field_bytes(reader));
        has_normalizer = true;
        break;
      default: reader.skip();
    }
  }
  // They follow the pieces, so a file that is cut between two pieces lacks them.
  if (pieces.empty() || !has_trainer || !has_normalizer)
    fail("{}: the file is cut short, or is not a SentencePiece model: it lacks pieces or settings", place);
}

void SentencePieceFile::read_trainer(std::string_view message) {
  for (protozero::pbf_reader reader(message.data(), message.size()); reader.next();) {
    switch (reader.tag_and_type()) {
      case number_field(3): {
        const std::int32_t type = reader.get_enum();
        if (type != 1 && type != 2)
          fail("{}: model_type is {}; Pestle supports Unigram and BPE", place, type);
        is_unigram = type == 1;
        break;
      }
      case number_field(24):
        if (take_field_flag(reader)) fail("{}: treat_whitespace_as_suffix is not supported", place);
        break;
      case number_field(35): byte_fallback = take_field_flag(reader); break;
      case number_field(40): unknown_id = reader.get_int32(); break;
      case number_field(41): bos_id = reader.get_int32(); break;
      case number_field(42): eos_id = reader.get_int32(); break;
      case bytes_field(45): unknown_piece = take_field_bytes(reader); break;
      case bytes_field(46): bos_piece = take_field_bytes(reader); break;
      case bytes_field(47): eos_piece = take_field_bytes(reader); break;
      default: reader.skip();
    }
  }
}

void SentencePieceFile::read_normalizer(std::string_view message) {
  for (protozero::pbf_reader reader(message.data(), message.size()); reader.next();) {
    switch (reader.tag_and_type()) {
      case bytes_field(2): character_map = take_field_bytes(reader); break;
      case number_field(3): adds_prefix = take_field_flag(reader); break;
      case number_field(4): removes_extra_spaces = take_field_flag(reader); break;
      case number_field(5): marks_spaces = take_field_flag(reader); break;
      default: reader.skip();
    }
  }
}

void SentencePieceFile::validate() const {
  Vocabulary seen(pieces.size());
  for (TokenId id = 0; id < std::ssize(pieces); ++id) {
    const std::string_view text = pieces[id].text;
    if (text.empty() || text.size() > max_sentence_piece_bytes ||
        utf8::find_invalid(text) != std::string::npos)
      fail("{}: piece {} must be 1 to {} bytes of UTF-8", place, id, max_sentence_piece_bytes);
    if (!std::isfinite(pieces[id].score)) fail("{}: the score of piece {} is not finite", place, id);
    if (const auto twin = seen.find(text)) fail("{}: pieces {} and {} are the same", place, *twin, id);
    seen.add(text, id);
  }
  if (unknown_id < 0 || unknown_id >= std::ssize(pieces))
    fail("{}: unk_id is {}, but there are {} pieces", place, unknown_id, pieces.size());
  for (const std::string_view name : {unknown_piece, bos_piece, eos_piece}) utf8::require_valid(name, place);
}

}  // namespace pestle::text
