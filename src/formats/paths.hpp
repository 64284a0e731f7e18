// Questions about paths that answer "no" where std::filesystem would throw.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace pestle {

/// Whether its folder lists `path`. A broken link counts, so that opening it reports the fault.
bool is_listed(const std::filesystem::path& path);

/// These follow links.
bool is_file(const std::filesystem::path& path);
bool is_folder(const std::filesystem::path& path);

/// The sorted names in `folder`; none if it cannot be read.
std::vector<std::string> list_folder(const std::filesystem::path& folder);

/// Whether `name`, from a file or a server, is a relative path that cannot leave the folder it is joined to.
bool stays_inside(std::string_view name);

}  // namespace pestle
