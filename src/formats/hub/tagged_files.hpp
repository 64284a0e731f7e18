// Which of a repository's GGUF files a tag such as Q4_K_M means.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace pestle::hub {

/// The first shard of each model whose name ends in the tag, or is the tag. Case does not count.
std::vector<std::string> files_tagged(std::string_view tag, const std::vector<std::string>& names);

/// For each model a tag that means it alone, which is its file's name if its type is not enough.
std::vector<std::string> list_tags(const std::vector<std::string>& names);

/// Why `files_tagged` did not find exactly one, and what would do.
std::string explain_tag(std::string_view tag, const std::vector<std::string>& names);

}  // namespace pestle::hub
