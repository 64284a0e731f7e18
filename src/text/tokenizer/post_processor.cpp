#include "text/tokenizer/post_processor.hpp"

namespace pestle::text {
namespace {

PostProcessor read_template(const Field& step) {
  PostProcessor result;
  int texts = 0;
  for (const Field& piece : step["single"].items()) {
    if (const std::optional<Field> token = piece.find("SpecialToken")) {
      for (const Field& id : step["special_tokens"][(*token)["id"].string()]["ids"].items()) {
        (texts == 0 ? result.before : result.after).push_back(id.id());
      }
    } else if (const Field name = piece["Sequence"]["id"]; name.string() == "A") {
      ++texts;
    } else {
      name.reject("must be \"A\" in the template for a single text");
    }
  }
  if (texts != 1) step["single"].reject("must hold the sequence \"A\" exactly once");
  return result;
}

TokenId id_of_pair(const Field& pair) {
  if (pair.size() != 2) pair.reject("must be a token and its id");
  return pair.items()[1].id();
}

PostProcessor read_step(const Field& step) {
  const std::string_view type = step["type"].string();
  if (type == "TemplateProcessing") return read_template(step);
  if (type == "BertProcessing" || type == "RobertaProcessing") {
    return {{id_of_pair(step["cls"])}, {id_of_pair(step["sep"])}};
  }
  if (type == "ByteLevel") return {};  // It changes only offsets.
  step["type"].reject_kind("BertProcessing, ByteLevel, RobertaProcessing, Sequence and TemplateProcessing");
}

}  // namespace

PostProcessor read_post_processor(const std::optional<Field>& component) {
  PostProcessor result;
  for (const Field& field : steps_of(component, "processors")) {
    const PostProcessor outer = read_step(field);
    result.before.insert(result.before.begin(), outer.before.begin(), outer.before.end());
    result.after.insert(result.after.end(), outer.after.begin(), outer.after.end());
  }
  return result;
}

}  // namespace pestle::text
