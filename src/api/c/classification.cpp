#include <memory>
#include <vector>

#include "api/c/arguments.hpp"
#include "api/c/encoder_options.hpp"
#include "api/c/handles.hpp"
#include "api/c/status.hpp"
#include "api/shared_model.hpp"
#include "base/error.hpp"

using namespace pestle;
using namespace pestle::c;

namespace {

const std::vector<Label>& labels_of(const Encodings& found, size_t text) {
  if (text >= found.labels.size())
    reject_argument("there is no text {}: the call had {}", text, found.labels.size());
  return found.labels[text];
}

}  // namespace

pestle_status pestle_classify(pestle_model* model, const char* const* texts, size_t count,
                              const pestle_encoder_options* options, pestle_labels** labels,
                              size_t* truncated) {
  return status_of([&] {
    pestle_labels*& result = output(labels, "labels");
    const auto loaded = find(model);
    Encoder& encoder = loaded->encoder(ModelKind::classifier);
    const HeldEncoderOptions held(options);
    const auto found =
        std::make_shared<Encodings>(encoder.classify(texts_at(texts, count, "texts"), held.options));
    if (truncated != nullptr) *truncated = found->truncated.size();
    result = issue<pestle_labels>(found);
  });
}

pestle_status pestle_labels_count(pestle_labels* labels, size_t text, size_t* count) {
  return status_of([&] {
    size_t& result = output(count, "count");
    result = labels_of(*find(labels), text).size();
  });
}

pestle_status pestle_labels_get(pestle_labels* labels, size_t text, size_t index, pestle_label* label,
                                size_t size) {
  return status_of([&] {
    const auto found = find(labels);
    const std::vector<Label>& own = labels_of(*found, text);
    if (index >= own.size()) reject_argument("there is no label {}: text {} has {}", index, text, own.size());
    const auto& [name, score, start, end, quoted] = own[index];
    write_struct(pestle_label{name.c_str(), quoted.c_str(), start, end, score}, label, size, "label");
  });
}

pestle_status pestle_labels_free(pestle_labels* labels) {
  return status_of([&] { withdraw(labels); });
}
