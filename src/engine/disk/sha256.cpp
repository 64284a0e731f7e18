#include "engine/disk/sha256.hpp"

#include <openssl/sha.h>

#include <optional>

#include "base/error.hpp"
#include "base/shared_library.hpp"

namespace pestle::engine {
namespace {

decltype(&SHA256) load_sha256() {
  // The last is a wheel's own copy.
  const std::optional<SharedLibrary> library =
      SharedLibrary::find({"libcrypto.so.3", "libcrypto.so", "libpestle_download.so"});
  if (!library)
    fail(
        "pictures, encoder-decoders and --prefix-cache need libcrypto.so.3, which cannot be loaded; install "
        "the package "
        "libssl3");
  return (*library)["SHA256"];
}

}  // namespace

Digest sha256(std::string_view bytes) {
  static const auto function = load_sha256();
  Digest digest{};
  if (function(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest.data()) == nullptr)
    fail("OpenSSL could not compute a SHA-256");
  return digest;
}

}  // namespace pestle::engine
