// Most templates show no ids, so a model can tell which call a tool's result answers only by its place.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace pestle::text {

/// A call, or what a result says of its call. Either part may be empty.
struct CallLabel {
  std::string id;
  std::string name;
};

/// What matters here of a message.
struct ToolTurn {
  std::vector<CallLabel> calls;
  std::optional<CallLabel> result;
  std::string id_path;  ///< Where the request has the result's id.
};

struct PlacedMessage {
  std::size_t index = 0;           ///< In the request.
  std::vector<std::size_t> calls;  ///< Its calls' indices in their new order: those with results first.
};

/// The messages in an order in which results follow their calls, call by call. A result answers the latest
/// call with its id; with no id, the first that is still open, of its name if there is one. If results
/// `may_be_late`, none moves past a message that is neither calls nor a result. Throws for an id that no call
/// has, or that is used up.
std::vector<PlacedMessage> order_results(const std::vector<ToolTurn>& turns, bool may_be_late);

}  // namespace pestle::text
