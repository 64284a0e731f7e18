#include "text/tokenizer/decoder.hpp"

#include <array>
#include <utility>

#include "base/utf8.hpp"
#include "text/tokenizer/byte_decoders.hpp"
#include "text/tokenizer/metaspace.hpp"
#include "text/tokenizer/pattern.hpp"

namespace pestle::text {
namespace {

using DecoderStep = Decoder::Step;

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (std::size_t at = text.find(from); at != std::string_view::npos && !from.empty();
       at = text.find(from)) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

/// Rewrites each token alone, knowing only whether it is the text's first.
class MapStage final : public DecoderStage {
 public:
  using Convert = std::function<std::string(std::string_view token, bool is_first)>;

  explicit MapStage(Convert convert) : convert_(std::move(convert)) {}
  void resume_after(std::string_view /*last_token*/) override { is_first_ = false; }
  void push(std::string_view token, const Output& output) override {
    output(convert_(token, std::exchange(is_first_, false)));
  }

 private:
  Convert convert_;
  bool is_first_ = true;
};

/// Turns the end-of-word suffix into a space, except in the last token.
class SuffixStage final : public DecoderStage {
 public:
  explicit SuffixStage(std::string_view suffix) : suffix_(suffix) {}

  void resume_after(std::string_view last_token) override {
    if (last_token.ends_with(suffix_)) held_ = suffix_;
  }
  void push(std::string_view token, const Output& output) override {
    release(" ", output);
    if (token.find(suffix_) == std::string_view::npos) {
      output(token);
    } else {
      held_ = token;
    }
  }
  void finish(const Output& output) override { release("", output); }
  std::string bytes_within_text(std::string_view token) override { return replace_all(token, suffix_, " "); }

 private:
  void release(std::string_view replacement, const Output& output) {
    if (!held_.empty()) output(replace_all(std::exchange(held_, {}), suffix_, replacement));
  }

  std::string suffix_;
  std::string held_;
};

/// Removes up to so many of one character from the two ends of each token, or of the text if that is fused.
class StripStage final : public DecoderStage {
 public:
  StripStage(const Field& step, bool fused)
      : content_(step["content"].character()),
        leading_(step["start"].count()),
        trailing_(step["stop"].count()),
        fused_(fused),
        leading_left_(leading_) {}

  void resume_after(std::string_view /*last_token*/) override { leading_left_ = 0; }

  void push(std::string_view token, const Output& output) override {
    if (!fused_) {
      leading_left_ = leading_;
      held_.clear();
    }
    for (; leading_left_ > 0 && token.starts_with(content_); --leading_left_)
      token.remove_prefix(content_.size());
    if (!token.empty()) leading_left_ = 0;
    std::string_view certain = held_.append(token);
    for (std::size_t i = 0; i < trailing_ && certain.ends_with(content_); ++i)
      certain.remove_suffix(content_.size());
    output(certain);
    held_.erase(0, certain.size());
  }
  std::string bytes_within_text(std::string_view token) override {
    return fused_ ? std::string(token) : DecoderStage::bytes_within_text(token);
  }

 private:
  std::string content_;
  std::size_t leading_;
  std::size_t trailing_;
  bool fused_;
  std::size_t leading_left_;
  std::string held_;
};

/// Replaces a string in fused text, holding back only what may be the start of it.
class FusedReplaceStage final : public DecoderStage {
 public:
  FusedReplaceStage(std::string_view from, std::string_view to) : from_(from), to_(to) {}

  void push(std::string_view token, const Output& output) override {
    std::string_view rest = held_.append(token);
    for (std::size_t at = rest.find(from_); at != std::string_view::npos; at = rest.find(from_)) {
      output(rest.substr(0, at));
      output(to_);
      rest.remove_prefix(at + from_.size());
    }
    std::size_t certain = 0;
    while (!from_.starts_with(rest.substr(certain))) ++certain;
    output(rest.substr(0, certain));
    held_.erase(0, held_.size() - rest.size() + certain);
  }
  void finish(const Output& output) override { output(std::exchange(held_, {})); }

 private:
  std::string from_;
  std::string to_;
  std::string held_;
};

/// Makes one token of the whole text, for a step that cannot work on fused text as it arrives.
class GatherStage final : public DecoderStage {
 public:
  void push(std::string_view token, const Output& /*output*/) override { text_ += token; }
  void finish(const Output& output) override { output(std::exchange(text_, {})); }

 private:
  std::string text_;
};

template <class Stage>
DecoderStep step_of(Stage prototype) {
  return [prototype = std::move(prototype)] { return std::make_unique<Stage>(prototype); };
}

DecoderStep join_with_spaces() {
  return step_of(MapStage(
      [](std::string_view token, bool is_first) { return std::string(is_first ? "" : " ").append(token); }));
}

DecoderStep read_metaspace(const Field& step) {
  return step_of(MapStage([options = MetaspaceOptions(step)](std::string_view token, bool is_first) {
    const bool was_prepended = is_first && options.prepend != MetaspaceOptions::Prepend::never;
    return replace_all(token, options.mark, was_prepended ? "" : " ");
  }));
}

DecoderStep read_replace(const Field& step) {
  const std::shared_ptr<const Pattern> pattern = read_pattern(step["pattern"]);
  const std::string content(step["content"].string());
  return step_of(
      MapStage([pattern, content, matches = Matches()](std::string_view token, bool /*is_first*/) mutable {
        std::string result;
        std::size_t copied = 0;
        for (const ByteRange& match : pattern->find_all(token, matches)) {
          result.append(token.substr(copied, match.begin - copied)).append(content);
          copied = match.end;
        }
        return result.append(token.substr(copied));
      }));
}

std::string tidy_english(std::string text) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 11> fixes{{{" .", "."},
                                                                                 {" ?", "?"},
                                                                                 {" !", "!"},
                                                                                 {" ,", ","},
                                                                                 {" ' ", "'"},
                                                                                 {" n't", "n't"},
                                                                                 {" 'm", "'m"},
                                                                                 {" do not", " don't"},
                                                                                 {" 's", "'s"},
                                                                                 {" 've", "'ve"},
                                                                                 {" 're", "'re"}}};
  for (const auto& [from, to] : fixes) text = replace_all(text, from, to);
  return text;
}

DecoderStep read_word_piece_decoder(const Field& step) {
  const std::string prefix(step.string("prefix", "##"));
  const bool cleanup = step.flag("cleanup", true);
  return step_of(MapStage([prefix, cleanup](std::string_view token, bool is_first) {
    std::string text(token);
    if (!is_first) text = token.starts_with(prefix) ? text.substr(prefix.size()) : " " + text;
    return cleanup ? tidy_english(std::move(text)) : text;
  }));
}

DecoderStep read_token_step(const Field& step) {
  const std::string_view type = step["type"].string();
  if (type == "BPEDecoder") return step_of(SuffixStage(step.string("suffix", "</w>")));
  if (type == "ByteFallback") return step_of(ByteFallbackStage());
  if (type == "ByteLevel") return step_of(ByteLevelStage());
  if (type == "Metaspace") return read_metaspace(step);
  if (type == "Replace") return read_replace(step);
  if (type == "WordPiece") return read_word_piece_decoder(step);
  step["type"].reject_kind(
      "BPEDecoder, ByteFallback, ByteLevel, Fuse, Metaspace, Replace, Sequence, Strip and WordPiece");
}

/// `fused` says that an earlier step has made one token of the text, which then arrives in parts.
std::vector<DecoderStep> read_steps(const Field& step, bool fused) {
  const std::string_view type = step["type"].string();
  if (type == "Fuse") return {};
  if (type == "Strip") return {step_of(StripStage(step, fused))};
  if (!fused) return {read_token_step(step)};
  const std::string_view literal = type == "Replace" ? step["pattern"].string("String", "") : "";
  if (!literal.empty()) return {step_of(FusedReplaceStage(literal, step["content"].string()))};
  return {step_of(GatherStage()), read_token_step(step)};
}

}  // namespace

std::string DecoderStage::bytes_within_text(std::string_view token) {
  std::string bytes;
  const auto append = [&](std::string_view piece) { bytes += piece; };
  resume_after({});
  push(token, append);
  finish(append);
  return bytes;
}

Decoder::Decoder(const std::optional<Field>& component) {
  if (!component) steps_.push_back(join_with_spaces());
  bool fused = false;
  for (const Field& field : steps_of(component, "decoders")) {
    for (DecoderStep& step : read_steps(field, fused)) steps_.push_back(std::move(step));
    const std::string_view type = field["type"].string();
    fused = fused || type == "Fuse" || type == "ByteLevel";
  }
}

std::string Decoder::bytes_within_text(std::string_view token) const {
  std::string bytes(token);
  for (const DecoderStep& step : steps_) {
    bytes = step()->bytes_within_text(bytes);
    // Steps read whole characters only.
    if (utf8::find_invalid(bytes) != std::string_view::npos) break;
  }
  return bytes;
}

Decoding::Decoding(const Decoder& decoder) {
  for (const DecoderStep& step : decoder.steps()) stages_.push_back(step());
}

void Decoding::resume_after(std::string_view last_token) {
  for (const auto& stage : stages_) stage->resume_after(last_token);
}

void Decoding::push_from(std::size_t stage, std::string_view token, std::string& text) {
  if (stage == stages_.size()) {
    text += token;
    return;
  }
  const auto pass_on = [&](std::string_view result) { push_from(stage + 1, result, text); };
  stages_[stage]->push(token, std::cref(pass_on));
}

void Decoding::finish(std::string& text) {
  for (std::size_t stage = 0; stage < stages_.size(); ++stage) {
    stages_[stage]->finish([&](std::string_view result) { push_from(stage + 1, result, text); });
  }
}

}  // namespace pestle::text
