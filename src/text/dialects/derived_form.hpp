// A model writes its replies as its template writes earlier ones. So rendering a few sample replies, and
// seeing what stands between their parts, gives the markup.
#pragma once

#include <optional>
#include <string_view>

#include "text/dialects/probes.hpp"
#include "text/dialects/reply_form.hpp"

namespace pestle::text {

/// It has one form of calls if the template writes them, taking them as `input` says, in a way that the
/// parser reads back; otherwise none. `request` has the fields to render with.
ReplyForm derive_form(std::string_view source, const probe::Render& render, const CallInput& input,
                      const Json& request);

}  // namespace pestle::text
