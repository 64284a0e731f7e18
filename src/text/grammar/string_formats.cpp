#include "text/grammar/string_formats.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <map>

namespace pestle::text {
namespace {

std::string date() {
  const std::string by_four = "(0[48]|[2468][048]|[13579][26])";
  return R"((([1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9])-)"
         R"(((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|(\d\d)" +
         by_four + "|" + by_four + "00)-02-29)";
}

std::string duration() {
  const std::string time = R"(T(\d{1,6}H(\d{1,6}M(\d{1,6}S)?)?|\d{1,6}M(\d{1,6}S)?|\d{1,6}S))";
  return R"(P((\d{1,4}Y(\d{1,4}M(\d{1,6}D)?)?|\d{1,4}M(\d{1,6}D)?|\d{1,6}D)()" + time + ")?|" + time +
         R"(|\d{1,4}W))";
}

std::string ipv6() {
  const auto groups = [](int least, int most) -> std::string {
    if (most == 0) return "";
    return fmt::format("([0-9a-fA-F]{{1,4}}(:[0-9a-fA-F]{{1,4}}){{{},{}}})", least - 1, most - 1);
  };
  std::string pattern = groups(8, 8);
  for (int before = 0; before <= 7; ++before)
    pattern += "|" + groups(before, before) + "::(" + groups(1, 7 - before) + ")?";
  return pattern;
}

/// An address and a prefix length, with every bit after the prefix zero.
std::string ipv4_network(const std::string& any_octet) {
  const auto octet = [&](int prefix_bits) {
    if (prefix_bits == 8) return any_octet;
    std::string values = "(0";
    const int step = 256 >> prefix_bits;
    for (int value = step; value < 256; value += step) values += fmt::format("|{}", value);
    return values + ")";
  };
  std::string pattern;
  for (int prefix = 0; prefix <= 32; ++prefix) {
    if (prefix > 0) pattern += '|';
    for (int bit = 0; bit < 32; bit += 8)
      pattern += (bit > 0 ? R"(\.)" : "") + octet(std::clamp(prefix - bit, 0, 8));
    pattern += fmt::format("/{}", prefix);
  }
  return pattern;
}

std::string uuid(std::string_view version, std::string_view variant) {
  return fmt::format("{0}{{8}}-{0}{{4}}-{1}{0}{{3}}-{2}{0}{{3}}-{0}{{12}}", "[0-9a-fA-F]", version, variant);
}

/// Classes, quantifiers and groups two deep, in the syntax that all dialects share.
std::string plain_regex() {
  const std::string escape = R"(\\[dDsSwW^$\\.*+?()[\]{}|/])";
  const std::string bracket = R"(\[\^?(a-[fz]|A-[FZ]|[01]-9|[\w .,:;/@#%*+?=]|)" + escape + R"()+-?\])";
  std::string group;
  std::string regex;
  for (int depth = 0; depth <= 2; ++depth) {
    regex = fmt::format(R"(([$^|]|([^$^|\\*+?()[\]{{}}]|{}|{}{})([*+?]\??|\{{(\d\d?,?|\d,[1-9]\d)\}})?)*)",
                        escape, bracket, group);
    group = R"(|\((\?:)?)" + regex + R"(\))";
  }
  return regex;
}

std::map<std::string, StringFormat, std::less<>> make_formats() {
  const std::string time = R"(([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d))";
  const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  const std::string ipv4 = octet + R"((\.)" + octet + "){3}";
  const std::string label = "[A-Za-z0-9](-?[A-Za-z0-9]){0,31}";
  const std::string labels = "(" + label + R"(\.))";
  const std::string top_label = "[A-Za-z]{2,24}";
  const StringFormat hostname{labels + "*[A-Za-z](-?[A-Za-z0-9]){0,31}", 253};
  const StringFormat email{R"(\w(\.?[\w%+-]){0,31}@)" + labels + "+" + top_label, 254};

  const std::string in_path = R"(([\w.~!$&'()*+,;=:@/-]|%[0-9a-fA-F]{2}))";
  const std::string query = R"((\?()" + in_path + R"(|\?)*)?(#()" + in_path + R"(|\?)*)?)";
  const std::string uri = "([a-z][a-z0-9+.-]{0,15}://(" + hostname.pattern + "|" + ipv4 +
                          R"()(:([1-5]\d{4}|[1-9]\d{0,3}))?(/)" + in_path + R"(*)?|(mailto|tel|urn):[\w+])" +
                          in_path + "*)" + query;
  const std::string reference = uri + R"(|(/|/?[\w.~-]+(/)" + in_path + "*)?)?" + query;
  const std::string template_text = R"([\w.~!$&()*+,;=:@/?#-]|%[0-9a-fA-F]{2})";
  const std::string base64 =
      "([A-Za-z0-9+/]{4})*([A-Za-z0-9+/][AQgw]==|[A-Za-z0-9+/]{2}[AEIMQUYcgkosw048]=)?";

  std::map<std::string, StringFormat, std::less<>> formats{
      {"date", {date()}},
      {"time", {time}},
      {"date-time", {date() + "T" + time}},
      {"duration", {duration()}},
      {"email", email},
      {"idn-email", email},
      {"hostname", hostname},
      {"idn-hostname", hostname},
      {"ipv4", {ipv4}},
      {"ipv4interface", {ipv4 + R"(/(3[0-2]|[12]?\d))"}},
      {"ipv4network", {ipv4_network(octet)}},
      {"ipv6", {ipv6()}},
      {"ipvanyaddress", {ipv4 + "|" + ipv6()}},
      {"uuid", {uuid("[0-9a-fA-F]", "[0-9a-fA-F]")}},
      {"json-pointer", {"(/([^~/]|~[01])*)*"}},
  };
  formats["relative-json-pointer"] = {R"((0|[1-9]\d{0,3})(#|(/([^~/]|~[01])*)*))"};
  formats["uri-template"] = {"(" + template_text + R"(|\{[+#./;?&]?\w+\*?(,\w+\*?)*\})*)"};
  formats["regex"] = {plain_regex()};
  for (const char* version : {"1", "3", "4", "5", "6", "7", "8"})
    formats[std::string("uuid") + version] = {uuid(version, "[89abAB]")};
  for (const char* name : {"uri", "iri", "url"}) formats[name] = {uri};
  for (const char* name : {"uri-reference", "iri-reference"}) formats[name] = {reference};
  for (const char* name : {"byte", "base64"}) formats[name] = {base64};
  const std::string scheme = "^[A-Za-z][A-Za-z0-9+.-]*:";
  const std::map<std::string, std::string> outlines{{"date", R"(^\d{4}-\d\d-\d\d$)"},
                                                    {"time", R"(^\d+:\d)"},
                                                    {"date-time", R"(^\d{4}-\d\d-\d\d[Tt\s])"},
                                                    {"duration", "^[+-]?[Pp]"},
                                                    {"email", "@"},
                                                    {"idn-email", "@"},
                                                    {"ipv4", R"(^[\d.]+$)"},
                                                    {"ipv6", ":"},
                                                    {"uuid", "^[^]{32}"},
                                                    {"uri", scheme},
                                                    {"iri", scheme},
                                                    {"json-pointer", "^(/|$)"}};
  for (const auto& [name, outline] : outlines) formats.at(name).outline = outline;
  for (auto& [name, format] : formats) format.pattern = "^(" + format.pattern + ")$";
  return formats;
}

}  // namespace

std::optional<StringFormat> find_string_format(std::string_view name) {
  static const auto formats = make_formats();
  const auto found = formats.find(name);
  return found == formats.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace pestle::text
