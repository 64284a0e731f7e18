#include "formats/hub/remote_repo.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "formats/hub/listing.hpp"
#include "formats/hub/retries.hpp"
#include "formats/hub/strings.hpp"

namespace pestle::hub {
namespace {

constexpr int max_redirects = 10;
constexpr int listing_attempts = 3;
constexpr std::size_t max_listing_bytes = std::size_t{32} << 20;
constexpr std::size_t max_etag_length = 128;

/// What the Hub says of a file, over a chain of redirects. A large file's own checksum and size are in the
/// first reply; the ETag of the storage server behind it is something else.
struct FileFacts {
  std::string commit;
  std::string linked_etag;
  std::string etag;
  std::optional<std::uint64_t> size;

  /// Returns whether there is nothing more to learn.
  bool take(const HttpReply& reply) {
    if (commit.empty()) commit = reply.header("x-repo-commit");
    if (linked_etag.empty()) linked_etag = reply.header("x-linked-etag");
    if (!reply.header("etag").empty()) etag = reply.header("etag");
    if (!size) size = leading_number(reply.header("x-linked-size"));
    if (!size && reply.is_success()) size = leading_number(reply.header("content-length"));
    return !commit.empty() && !linked_etag.empty();
  }

  std::string_view bare_etag() const {
    std::string_view tag = linked_etag.empty() ? etag : linked_etag;
    if (tag.starts_with("W/")) tag.remove_prefix(2);
    return trim(tag, "\"");
  }
};

/// Text from a server, made fit for a terminal.
std::string printable(std::string_view text) {
  constexpr std::size_t longest = 200;
  std::string result(text.substr(0, longest));
  std::ranges::replace_if(result, [](unsigned char byte) { return byte < ' ' || byte > '~'; }, '?');
  return result;
}

void throw_if_busy(const HttpReply& reply, const std::string& url) {
  if (reply.status != 408 && reply.status != 429 && reply.status < 500) return;
  throw NetworkError(fmt::format("{} answered HTTP {}{}", origin_of(url), reply.status,
                                 reply.status == 429 ? " (too many requests)" : ""),
                     reply.asked_wait());
}

/// A mirror or a proxy may give no reason for a 404.
bool may_mean_no_such_file(const HttpReply& reply) {
  const std::string_view code = reply.header("x-error-code");
  return reply.status == 404 && (code.empty() || code == "EntryNotFound");
}

}  // namespace

RemoteRepo::RemoteRepo(std::string id, std::string revision, std::span<const std::string_view> likely_files,
                       const Observer& observer)
    : observer_(observer),
      connection_(Connection::from_environment(observer)),
      session_(observer),
      id_(std::move(id)),
      revision_(std::move(revision)) {
  for (const std::string_view name : likely_files) {
    if (!commit_.empty()) return;
    if (std::optional<RemoteFile> file = ask_about(std::string(name)))
      known_files_.emplace(name, std::move(file));
  }
  if (commit_.empty() && !list()) throw_if_listing_failed();
  if (commit_.empty()) refuse({.status = 404}, "");
}

std::optional<RemoteFile> RemoteRepo::find(const std::string& name) {
  if (!known_files_.contains(name)) known_files_.emplace(name, ask_about(name));
  return known_files_.at(name);
}

std::optional<RemoteFile> RemoteRepo::ask_about(const std::string& name) {
  FileFacts facts;
  const HttpReply reply = Retries(id_, observer_).run([&] {
    facts = {};
    HttpReply last = follow({url_of(name), connection_.metadata_timeout},
                            [&](const HttpReply& each) { return facts.take(each); });
    if (!commit_.empty() && may_mean_no_such_file(last))
      confirm_absence(name, !last.header("x-error-code").empty());
    return last;
  });
  const bool exists = reply.is_success() || reply.is_redirect();
  if (!exists && !may_mean_no_such_file(reply)) refuse(reply, name);
  if (!facts.commit.empty()) accept_commit(facts.commit);
  if (!exists) return std::nullopt;

  const std::string_view etag = facts.bare_etag();
  if (commit_.empty() || etag.empty()) {
    fail(
        "{}: the reply for {} has no {} header, so {} is not a Hugging Face Hub; check HF_ENDPOINT and any "
        "proxy",
        id_, name, commit_.empty() ? "X-Repo-Commit" : "ETag", origin_of(connection_.endpoint));
  }
  if (etag.size() > max_etag_length || !is_word(etag, "-_")) {
    fail("{}: the server gave {} the invalid ETag \"{}\"", id_, name, printable(etag));
  }
  return RemoteFile{name, std::string(etag), facts.size};
}

void RemoteRepo::confirm_absence(const std::string& name, bool hub_says_so) {
  const std::string answer =
      fmt::format("{} answered HTTP 404 for {}", origin_of(connection_.endpoint), name);
  if (list() && std::ranges::count(*listing_, name) > 0)
    throw NetworkError(
        fmt::format("{}, which it lists among the model's files; check any proxy or mirror", answer));
  if (listing_ || hub_says_so) return;
  throw_if_listing_failed();
  throw NetworkError(
      fmt::format("{}, with neither \"X-Error-Code: EntryNotFound\" nor a list of files to show that "
                  "the model has none; check any proxy or mirror, or download the model by other "
                  "means and name its folder",
                  answer));
}

void RemoteRepo::throw_if_listing_failed() const {
  if (listing_failure_) std::rethrow_exception(listing_failure_);
}

const std::optional<std::vector<std::string>>& RemoteRepo::list() {
  if (std::exchange(has_asked_for_listing_, true)) return listing_;
  std::string body;
  const HttpRequest request{
      .url = fmt::format("{}/api/models/{}/revision/{}", connection_.endpoint, id_,
                         escape_url(commit_.empty() ? revision_ : commit_)),
      .stall_timeout = connection_.metadata_timeout,
      .on_start = [&](const HttpReply&) { body.clear(); },
      .on_body =
          [&](std::string_view bytes) {
            body += bytes;
            if (body.size() > max_listing_bytes) fail("its size is over {} bytes", max_listing_bytes);
          },
  };
  Listing listing;
  try {
    if (Retries(id_, observer_, listing_attempts).run([&] { return follow(request); }).is_success()) {
      listing = parse_listing(body);
    }
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::cancelled) throw;
    listing_failure_ =
        std::make_exception_ptr(Error(fmt::format("cannot list the model's files: {}", error.what())));
  }
  if (commit_.empty() && !listing.commit.empty()) accept_commit(listing.commit);
  // A mirror may answer with the list of whichever commit it has.
  if (listing.commit == commit_ && !listing.names.empty()) listing_ = std::move(listing.names);
  return listing_;
}

bool RemoteRepo::get(const std::string& name, ByteRange range,
                     const std::function<void(const Extent&)>& on_start,
                     std::function<void(std::string_view)> on_body) {
  HttpRequest request{.url = url_of(name),
                      .stall_timeout = connection_.download_timeout,
                      .on_start = [&](const HttpReply& reply) { on_start(Extent::of(reply)); },
                      .on_body = std::move(on_body)};
  const bool is_part = range.begin > 0 || range.end;
  if (is_part) {
    request.headers.push_back(
        fmt::format("Range: bytes={}-{}", range.begin, range.end ? std::to_string(*range.end - 1) : ""));
  }
  const HttpReply reply = follow(std::move(request));
  if (is_part && reply.status == 416) return false;
  if (!reply.is_success()) refuse(reply, name);
  return true;
}

HttpReply RemoteRepo::follow(HttpRequest request, const std::function<bool(const HttpReply&)>& is_enough) {
  request.headers.emplace_back("Accept-Encoding: identity");
  bool carries_token = !connection_.token.value.empty();
  if (carries_token) request.headers.push_back("Authorization: Bearer " + connection_.token.value);
  for (int redirects = 0; redirects <= max_redirects; ++redirects) {
    HttpReply reply = session_.send(request);
    throw_if_busy(reply, request.url);
    if ((is_enough && is_enough(reply)) || !reply.is_redirect()) return reply;

    const std::string from = origin_of(request.url);
    request.url = resolve_url(request.url, reply.header("location"));
    const std::string to = origin_of(request.url);
    if (from.starts_with("https:") && !to.starts_with("https:")) {
      fail("{}: {} redirects to {}, which is not encrypted", id_, from, to);
    }
    if (to != from && std::exchange(carries_token, false)) request.headers.pop_back();
  }
  fail("{}: {} redirects more than {} times", id_, origin_of(connection_.endpoint), max_redirects);
}

void RemoteRepo::accept_commit(std::string_view commit) {
  if (!is_commit(commit)) fail("{}: the server named the invalid commit \"{}\"", id_, printable(commit));
  const std::string& asked = commit_.empty() ? revision_ : commit_;
  if (is_commit(asked) && asked != commit) {
    throw NotFound(
        fmt::format("{}: the server was asked for commit {} and answered with {}", id_, asked, commit));
  }
  commit_ = commit;
}

std::string RemoteRepo::url_of(std::string_view name) const {
  return fmt::format("{}/{}/resolve/{}/{}", connection_.endpoint, id_,
                     escape_url(commit_.empty() ? revision_ : commit_), escape_url(name, "/"));
}

void RemoteRepo::refuse(const HttpReply& reply, std::string_view name) const {
  const std::string server = origin_of(connection_.endpoint);
  const std::string_view code = reply.header("x-error-code");
  const std::string_view reason = reply.header("x-error-message");
  const std::string status =
      fmt::format("HTTP {}{}{}", reply.status, reason.empty() ? "" : ": ", printable(reason));
  const std::string_view token_advice = connection_.token.advice;
  if (code == "GatedRepo") {
    fail("{}: this model is gated (HTTP {}); ask for access at {}/{}, and {}", id_, reply.status, server, id_,
         token_advice);
  }
  if (code == "RevisionNotFound") {
    throw NotFound(
        fmt::format("{}: {} has no branch, tag or commit \"{}\" of this model", id_, server, revision_));
  }
  // The Hub answers alike for a model that is private and for one that does not exist.
  if (commit_.empty() && (reply.status == 401 || reply.status == 403 || reply.status == 404)) {
    throw NotFound(fmt::format(
        "{}: no such folder, and the model{} was not found on {} ({}); check the name, "
        "and if it is private or gated, {}",
        id_, revision_ == "main" ? "" : fmt::format(" at \"{}\"", revision_), server, status, token_advice));
  }
  const bool is_denied = reply.status == 401 || reply.status == 403;
  fail("{}: cannot download {} ({}){}{}", id_, name, status, is_denied ? "; " : "",
       is_denied ? token_advice : "");
}

}  // namespace pestle::hub
