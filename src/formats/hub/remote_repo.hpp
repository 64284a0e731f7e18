// A model's repository on the Hub, seen at one commit.
#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/hub/http.hpp"
#include "formats/hub/settings.hpp"

namespace pestle::hub {

/// The Hub has no such repository or revision, or none that this user may see.
class NotFound : public Error {
 public:
  using Error::Error;
};

struct RemoteFile {
  std::string name;
  std::string etag;  ///< Safe to use as a file's name.
  std::optional<std::uint64_t> size;
};

struct ByteRange {
  std::uint64_t begin = 0;
  std::optional<std::uint64_t> end;  ///< The file's, if there is none.
};

class RemoteRepo {
 public:
  /// Learns the revision's commit from the first of `likely_files` that exists.
  RemoteRepo(std::string id, std::string revision, std::span<const std::string_view> likely_files,
             const Observer& observer);

  const std::string& id() const { return id_; }
  const std::string& commit() const { return commit_; }

  /// Nothing only if the Hub says that there is no such file: a 404 alone may be a proxy's.
  std::optional<RemoteFile> find(const std::string& name);

  /// The names of its files; nothing if the server has no listing, as a mirror may not, or fails to give it.
  const std::optional<std::vector<std::string>>& list();
  void throw_if_listing_failed() const;

  /// One attempt at a file's bytes. False if the server has none there.
  bool get(const std::string& name, ByteRange range, const std::function<void(const Extent&)>& on_start,
           std::function<void(std::string_view)> on_body);

 private:
  /// Follows redirects until `is_enough` accepts a reply. Throws if the server is busy or failing.
  HttpReply follow(HttpRequest request, const std::function<bool(const HttpReply&)>& is_enough = {});
  std::optional<RemoteFile> ask_about(const std::string& name);
  void confirm_absence(const std::string& name, bool hub_says_so);
  void accept_commit(std::string_view commit);
  std::string url_of(std::string_view name) const;
  [[noreturn]] void refuse(const HttpReply& reply, std::string_view name) const;

  const Observer& observer_;
  Connection connection_;
  HttpSession session_;
  std::string id_;
  std::string revision_;
  std::string commit_;
  std::map<std::string, std::optional<RemoteFile>> known_files_;
  std::optional<std::vector<std::string>> listing_;
  bool has_asked_for_listing_ = false;
  std::exception_ptr listing_failure_;
};

}  // namespace pestle::hub
