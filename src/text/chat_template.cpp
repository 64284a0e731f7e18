#include "text/chat_template.hpp"

#include <algorithm>
#include <mutex>
#include <optional>
#include <utility>

#include "base/error.hpp"
#include "base/work_watch.hpp"
#include "text/chat_markup.hpp"
#include "text/chat_request.hpp"
#include "text/conversation/adaptation.hpp"
#include "text/dialects/known_forms.hpp"
#include "text/dialects/reply_start.hpp"
#include "text/final_message.hpp"
#include "text/jinja/template.hpp"
#include "text/template_sources.hpp"

namespace pestle::text {
namespace {

/// Returns whether the template has one.
bool set_thinking_switch(const Dialect& dialect, bool think, jinja::Dict& variables) {
  if (dialect.thinking_switch.empty()) return false;
  if (variables.find(dialect.thinking_switch) == nullptr) {
    const std::string value = (think ? dialect.on : dialect.off).dump();
    variables.set(dialect.thinking_switch, jinja::from_json(value, "the thinking switch", false));
  }
  return true;
}

std::optional<RenderedChat> unless_refused(const auto& render) {
  try {
    return render();
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::failed) throw;
    return std::nullopt;
  }
}

}  // namespace

struct ChatTemplate::State {
  std::filesystem::path folder;
  TemplateSources sources;
  SpecialTokens special_tokens;
  ChatMarkup markup;
  /// What went wrong in reading the folder.
  std::optional<Error> fault;
  /// Found at first need, which most runs never have.
  mutable std::once_flag probed;
  mutable Dialect dialect{.form = {.calls = common_calls()}};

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

RenderedChat ChatTemplate::render(jinja::Dict variables, std::optional<bool> think) const {
  const bool sets_thinking = think && set_thinking_switch(dialect(), *think, variables);
  const std::optional<std::string> reply_so_far = mark_final_message(variables);
  RenderedChat chat = state_->render(variables);
  if (reply_so_far) {
    cut_at_final_message(*reply_so_far, chat);
  } else if (think == false && !sets_thinking && variables.find("add_generation_prompt")->truthy()) {
    chat.text += skipped_thinking(dialect().form, chat.text);
  }
  return chat;
}

RenderedChat ChatTemplate::render(std::span<const Message> messages, std::optional<bool> think) const {
  const auto render_as = [&](Contents contents) {
    return render(chat_variables(messages, state_->special_tokens, contents), think);
  };
  RenderedChat chat = render_as(Contents::texts);
  // Some templates of models that see would silently drop a plain text.
  const bool has_pictures =
      std::ranges::any_of(messages, [](const Message& own) { return !own.pictures.empty(); });
  if ((has_pictures || chat.from_request.empty()) && dialect().needs_parts) chat = render_as(Contents::parts);
  for (const Message& message : messages)
    chat.pictures.insert(chat.pictures.end(), message.pictures.begin(), message.pictures.end());
  return chat;
}

RenderedChat ChatTemplate::render_request(std::string_view request, std::optional<bool> think) const {
  return render(chat_variables(request, state_->special_tokens), think);
}

bool ChatTemplate::takes_pairs() const {
  const auto has = [this](std::string_view word) { return source().find(word) != std::string::npos; };
  return exists() && (has("\"query\"") || has("'query'")) && (has("\"document\"") || has("'document'"));
}

RenderedChat ChatTemplate::render_timeless(std::string_view request) const {
  jinja::Dict variables = chat_variables(request, state_->special_tokens);
  variables.set("strftime_now", jinja::stopped_clock());
  return state_->render(variables);
}

RenderedChat ChatTemplate::render(Conversation conversation, const Tokenizer& tokenizer) const {
  const ChatMarkup& markup = state_->markup;
  const auto render_with = [&](ToolsPlace place) {
    const TemplateRequest request = template_request(conversation, dialect(), place);
    const jinja::Dict variables = chat_variables(request.body, state_->special_tokens);
    RenderedChat chat =
        render(markup.release(variables, request, dialect().form, tokenizer), conversation.thinks());
    chat.is_markup = [&markup](std::string_view token) { return markup.contains(token); };
    for (Turn& turn : conversation.turns) {
      for (const PicturePart* picture : turn.all<PicturePart>()) chat.pictures.push_back(picture->file);
    }
    return chat;
  };
  conversation.turns = adapt_turns(std::move(conversation.turns), dialect());
  const ToolsPlace place = dialect().tools;
  if (conversation.tools.empty() || place == ToolsPlace::nowhere) return render_with(place);
  // Some templates fail on a tool with no description, and a few on any schema that is not flat.
  if (std::optional<RenderedChat> chat = unless_refused([&] { return render_with(place); }))
    return *std::move(chat);
  Json given = std::exchange(conversation.tools, completed_tools(conversation.tools));
  if (std::optional<RenderedChat> chat = unless_refused([&] { return render_with(place); }))
    return *std::move(chat);
  conversation.tools = std::move(given);
  return render_with(ToolsPlace::nowhere);
}

std::string ChatTemplate::sample_call() const {
  return write_calls(dialect().form.calls[0], {{"NAME", R"({"KEY": "VALUE"})"}});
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
