#include "cli/npy_file.hpp"

#include <unistd.h>

#include <bit>

#include "base/error.hpp"

namespace pestle::cli {
namespace {

static_assert(std::endian::native == std::endian::little,
              "the header says that the values are little-endian");

/// Has room for any shape, and is a multiple of 64 as the format asks.
constexpr std::size_t header_bytes = 128;
constexpr std::string_view magic_and_version{"\x93NUMPY\x01\x00", 8};

}  // namespace

NpyFile::NpyFile(const std::string& path) : path_(path), output_(path) { write_header(0, 0); }

void NpyFile::add_rows(std::span<const float> values) {
  output_.file().write_all(std::as_bytes(values));
  value_count_ += values.size();
}

void NpyFile::finish(int columns) {
  write_header(value_count_ / columns, columns);
  output_.finish();
}

void NpyFile::write_header(std::size_t rows, int columns) {
  if (::lseek(output_.file().descriptor(), 0, SEEK_SET) < 0)
    fail("{}: --output needs a file, not a pipe or a terminal: its header is written last", path_);
  std::string header(magic_and_version);
  header += {static_cast<char>(header_bytes - magic_and_version.size() - 2), '\0'};
  header += fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}), }}", rows, columns);
  header.resize(header_bytes, ' ');
  header.back() = '\n';
  output_.file().write_all(std::as_bytes(std::span(header)));
}

}  // namespace pestle::cli
