#include <fmt/core.h>

#include "api/tools/inspection.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/json_output.hpp"
#include "loading/team.hpp"
#include "server/kind_words.hpp"

namespace pestle::cli {
namespace {

std::uint64_t full_kv_bytes(const ModelInfo& info) { return info.kv_bytes_per_token * info.context; }

std::string with_commas(std::int64_t number) {
  std::string digits = std::to_string(number);
  for (auto place = std::ssize(digits) - 3; place > 0; place -= 3) digits.insert(place, ",");
  return digits;
}

std::string_view kind_name(ModelKind kind) {
  if (kind == ModelKind::classifier) return "sequence classifier";
  return kind == ModelKind::token_classifier ? "token classifier" : server::words_for(kind).name;
}

JsonText unless_empty(const std::string& text) { return text.empty() ? JsonText(std::nullopt) : text; }

/// It comes from the model's files, so it must not steer the terminal either.
std::string on_one_line(std::string text) {
  std::erase_if(text, [](unsigned char byte) { return byte < ' ' || byte == 0x7f; });
  return text;
}

void print_as_json(const Inspection& found) {
  const auto& [kind, info, ranks, sample_call, sample_thinking, knows_tools] = found;
  std::vector<JsonText> shares;
  shares.reserve(ranks.size());
  for (const ModelInfo& rank : ranks) {
    shares.push_back(JsonText::object({{"weight_bytes", rank.weight_bytes},
                                       {"kv_bytes_per_token", rank.kv_bytes_per_token},
                                       {"state_bytes", rank.state_bytes},
                                       {"arena_bytes", rank.arena_bytes}}));
  }
  print_json({
      {"supported", true},
      {"folder", info.folder.string()},
      {"family", info.family},
      {"kind", kind_name(kind)},
      {"parameters", info.parameters},
      {"weight_type", info.weight_type},
      {"layers", info.layers},
      {"vocabulary", info.vocabulary},
      {"context", info.context},
      {"dimensions", info.dimensions},
      {"weight_bytes", info.weight_bytes},
      {"kv_bytes_per_token", info.kv_bytes_per_token},
      {"kv_bytes", full_kv_bytes(info)},
      {"state_bytes", info.state_bytes},
      {"arena_bytes", info.arena_bytes},
      {"isa", info.isa},
      {"threads", info.threads},
      {"tool_call", unless_empty(sample_call)},
      {"knows_tools", knows_tools},
      {"thinking", unless_empty(sample_thinking)},
      {"ranks", JsonText::array(shares)},
  });
}

void print_as_text(const Inspection& found) {
  const auto& [kind, info, ranks, sample_call, sample_thinking, knows_tools] = found;
  std::string table;
  const auto row = [&table](std::string_view name, const auto& value) {
    table += fmt::format("{:<13}{}\n", name, value);
  };
  row("supported", "yes");
  row("folder", info.folder.string());
  row("family", info.family);
  row("kind", kind_name(kind));
  row("parameters", fmt::format("{} ({})", with_commas(info.parameters), info.weight_type));
  row("layers", info.layers);
  row("vocabulary", with_commas(info.vocabulary));
  row("context", with_commas(info.context));
  if (is_encoder(kind)) row("dimensions", info.dimensions);
  if (!sample_call.empty()) {
    row("tool calls",
        on_one_line(sample_call) + (knows_tools ? "" : " (described by Pestle, not the template)"));
    row("thinking", sample_thinking.empty() ? "no" : on_one_line(sample_thinking));
  }
  row("weights", format_bytes(info.weight_bytes));
  if (!is_encoder(kind)) {
    row("KV cache", fmt::format("{} a token, {} when the context is full",
                                format_bytes(info.kv_bytes_per_token), format_bytes(full_kv_bytes(info))));
  }
  if (info.state_bytes > 0)
    row("state", fmt::format("{} a sequence, in the recurrent layers", format_bytes(info.state_bytes)));
  row("activations", format_bytes(info.arena_bytes));
  row("kernels", info.isa);
  row("threads", info.threads);
  for (const ModelInfo& rank : ranks) {
    row(fmt::format("rank {}", &rank - ranks.data()),
        fmt::format("{} of weights, {} a token", format_bytes(rank.weight_bytes),
                    format_bytes(rank.kv_bytes_per_token)));
  }
  print(table);
}

}  // namespace

void execute(const InspectCommand& command) {
  const Team* team = command.load.team;
  Inspection found;
  try {
    found = inspect_model(command.model, command.load,
                          team == nullptr ? std::nullopt : std::optional(team->shard()));
  } catch (const Error& error) {
    if (command.json && error.kind() == Error::Kind::failed) {
      print_json({{"supported", false}, {"reason", error.what()}});
    }
    throw;
  }
  if (command.json) {
    print_as_json(found);
  } else {
    print_as_text(found);
  }
}

}  // namespace pestle::cli
