// Pictures as requests carry them. Nothing here fetches a URL or reads a path.
#pragma once

#include <string>
#include <string_view>

#include "text/conversation/conversation.hpp"

namespace pestle::text {

PicturePart picture_from_base64(std::string_view data, std::string path, std::string type);
/// It must be a `data:` URL.
PicturePart picture_from_url(std::string_view url, std::string path, std::string type);

}  // namespace pestle::text
