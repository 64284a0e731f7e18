#pragma once

#include <span>
#include <vector>

#include "formats/json_text.hpp"
#include "pestle/encoder.hpp"

namespace pestle::server {

/// One text's labels, or with `are_spans` its spans, as the command and the route give them.
inline JsonText label_json(std::span<const Label> labels, bool are_spans) {
  std::vector<JsonText> items;
  items.reserve(labels.size());
  for (const Label& label : labels) {
    std::vector<JsonText::Field> fields{{"label", label.name}, {"score", label.score}};
    if (are_spans)
      fields.insert(fields.end(), {{"start", label.start}, {"end", label.end}, {"text", label.text}});
    items.push_back(JsonText::object(fields));
  }
  return JsonText::array(items);
}

}  // namespace pestle::server
