#include "text/chat_template.hpp"

#include <mutex>
#include <optional>

#include "base/error.hpp"
#include "base/work_watch.hpp"
#include "text/chat_markup.hpp"
#include "text/chat_request.hpp"
#include "text/jinja/template.hpp"
#include "text/template_sources.hpp"

namespace pestle::text {

struct ChatTemplate::State {
  std::filesystem::path folder;
  TemplateSources sources;
  SpecialTokens special_tokens;
  ChatMarkup markup;
  /// What went wrong in reading the folder.
  std::optional<Error> fault;
  /// Found at first need, which most runs never have.
  mutable std::once_flag probed;
  mutable Dialect dialect;

  const TemplateSource& choose(bool with_tools) const;
  RenderedChat render(const jinja::Dict& variables) const;
};

const TemplateSource& ChatTemplate::State::choose(bool with_tools) const {
  if (fault) throw Error(*fault);
  if (sources.empty()) {
    fail(
        "{}: the model has no chat template; give one with --chat-template FILE, or use --raw for plain "
        "completion",
        folder.string());
  }
  const auto chosen = sources.find(with_tools && sources.contains("tool_use") ? "tool_use" : "default");
  if (chosen != sources.end()) return chosen->second;
  std::string names;
  for (const auto& [name, source] : sources) names += fmt::format("{}'{}'", names.empty() ? "" : ", ", name);
  fail("{}: the model has no chat template named 'default', only {}; give one with --chat-template FILE",
       folder.string(), names);
}

RenderedChat ChatTemplate::State::render(const jinja::Dict& variables) const {
  const TemplateSource& source = choose(!variables.find("tools")->is_none());
  if (source.text.empty()) fail("{}: the template is empty", source.origin);
  jinja::Output output = jinja::render(source.text, source.origin, variables);
  RenderedChat chat{std::move(output.text)};
  for (const auto& [begin, end] : output.marks) chat.from_request.push_back({begin, end});
  return chat;
}

ChatTemplate ChatTemplate::load(const std::filesystem::path& folder,
                                const std::filesystem::path& override_file) {
  const auto shared = std::make_shared<State>();
  State& state = *shared;
  state.folder = folder;
  if (!override_file.empty()) state.sources["default"] = read_template_file(override_file);
  try {
    if (state.sources.empty()) state.sources = read_template_sources(folder);
    if (!state.sources.empty()) state.special_tokens = read_special_tokens(folder);
  } catch (const Error& error) {
    state.fault = error;
  }
  for (const auto& [name, source] : state.sources) state.markup.add_tags_of(source.text);
  ChatTemplate loaded;
  loaded.state_ = shared;
  return loaded;
}

bool ChatTemplate::exists() const { return state_->fault || !state_->sources.empty(); }

RenderedChat ChatTemplate::render(std::span<const Message> messages) const {
  return state_->render(chat_variables(messages, state_->special_tokens));
}

RenderedChat ChatTemplate::render_request(std::string_view request) const {
  return state_->render(chat_variables(request, state_->special_tokens));
}

RenderedChat ChatTemplate::render_timeless(std::string_view request) const {
  jinja::Dict variables = chat_variables(request, state_->special_tokens);
  variables.set("strftime_now", jinja::stopped_clock());
  return state_->render(variables);
}

RenderedChat ChatTemplate::render_adapted(std::string_view request, const Tokenizer& tokenizer) const {
  const AdaptedRequest adapted = adapt_request(request, dialect());
  const ChatMarkup& markup = state_->markup;
  RenderedChat chat = state_->render(
      markup.release(chat_variables(adapted.body, state_->special_tokens), adapted, tokenizer));
  chat.is_markup = [&markup](std::string_view token) { return markup.contains(token); };
  return chat;
}

const std::string& ChatTemplate::source() const { return state_->choose(false).text; }

SpecialTokens ChatTemplate::special_tokens() const {
  // Loading reads them only for a template's sake.
  return state_->sources.empty() ? read_special_tokens(state_->folder) : state_->special_tokens;
}

const Dialect& ChatTemplate::dialect() const {
  if (!exists()) return state_->dialect;
  const std::string& text = state_->choose(true).text;
  std::call_once(state_->probed, [&] {
    const WorkWatch unstoppable;
    state_->dialect =
        find_dialect(text, [this](const std::string& request) { return render_request(request).text; });
  });
  return state_->dialect;
}

}  // namespace pestle::text
