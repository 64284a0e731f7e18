#include "formats/hub/checksum.hpp"

#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <array>
#include <memory>
#include <span>

#include "base/error.hpp"
#include "base/file.hpp"
#include "formats/hub/download_library.hpp"
#include "formats/hub/strings.hpp"

namespace pestle::hub {
namespace {

constexpr std::size_t sha1_digits = 40;
constexpr std::size_t sha256_digits = 64;

struct Crypto {
  SharedLibrary library = load_download_library({"libcrypto.so.3", "libcrypto.so"}, "libssl3");
  decltype(&EVP_MD_CTX_new) create = library["EVP_MD_CTX_new"];
  decltype(&EVP_MD_CTX_free) destroy = library["EVP_MD_CTX_free"];
  decltype(&EVP_DigestInit_ex) start = library["EVP_DigestInit_ex"];
  decltype(&EVP_DigestUpdate) update = library["EVP_DigestUpdate"];
  decltype(&EVP_DigestFinal_ex) finish = library["EVP_DigestFinal_ex"];
  decltype(&EVP_sha1) sha1 = library["EVP_sha1"];
  decltype(&EVP_sha256) sha256 = library["EVP_sha256"];
};

}  // namespace

bool is_checksum(std::string_view etag) { return is_hex(etag, sha1_digits) || is_hex(etag, sha256_digits); }

bool matches_checksum(const std::filesystem::path& path, std::string_view checksum,
                      const Observer& observer) {
  static const Crypto crypto;
  const auto require = [&](bool done) {
    if (!done) fail("{}: OpenSSL could not compute its checksum", path.string());
  };
  const MappedFile file(path);
  const bool is_git_blob = checksum.size() == sha1_digits;
  const std::unique_ptr<EVP_MD_CTX, decltype(crypto.destroy)> context(crypto.create(), crypto.destroy);
  require(context &&
          crypto.start(context.get(), is_git_blob ? crypto.sha1() : crypto.sha256(), nullptr) == 1);
  if (is_git_blob) {
    const std::string header = fmt::format("blob {}{}", file.bytes().size(), '\0');
    require(crypto.update(context.get(), header.data(), header.size()) == 1);
  }
  constexpr std::size_t bytes_between_cancel_checks = std::size_t{16} << 20;
  for (std::span rest = file.bytes(); !rest.empty();) {
    observer.throw_if_cancelled();
    const std::size_t count = std::min(rest.size(), bytes_between_cancel_checks);
    require(crypto.update(context.get(), rest.data(), count) == 1);
    rest = rest.subspan(count);
  }
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  require(crypto.finish(context.get(), digest.data(), &size) == 1);
  return fmt::format("{:02x}", fmt::join(std::span(digest).first(size), "")) == checksum;
}

}  // namespace pestle::hub
