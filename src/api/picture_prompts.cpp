#include "api/picture_prompts.hpp"

#include <algorithm>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "base/error.hpp"
#include "base/file.hpp"
#include "loading/loaded_tower.hpp"

namespace pestle {
namespace {

constexpr std::size_t max_picture_file_bytes = std::size_t{256} << 20;

std::shared_ptr<LoadedTower> tower_for(const LoadedTokenizer& tokenizer, const PictureFile& file) {
  if (tokenizer.is_text_only) refuse_picture(file);
  std::shared_ptr<LoadedTower> tower = tokenizer.tower.lock();
  if (!tower) reject_argument("{} cannot be shown: only a loaded model knows a picture's tokens", file.name);
  return tower;
}

bool can_show(const LoadedTokenizer& tokenizer, const PictureFile& file) {
  try {
    describe_picture(tokenizer, file);
    return true;
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::invalid_argument) throw;
    return false;
  }
}

std::vector<std::size_t> find_placeholders(const text::RenderedChat& chat, std::string_view placeholder) {
  std::vector<std::size_t> places;
  for (std::size_t at = chat.text.find(placeholder); at != std::string::npos;
       at = chat.text.find(placeholder, at + placeholder.size())) {
    const auto said = std::ranges::upper_bound(chat.from_request, at, {}, &text::ByteRange::end);
    if (said == chat.from_request.end() || said->begin >= at + placeholder.size()) places.push_back(at);
  }
  return places;
}

}  // namespace

PictureFile PictureFile::read(const std::filesystem::path& path) {
  return of_bytes(read_file(path, max_picture_file_bytes), path.string());
}

void refuse_picture(const PictureFile& file) {
  reject_argument("{} cannot be shown: the model takes only text", file.name);
}

PictureInfo describe_picture(const LoadedTokenizer& tokenizer, const PictureFile& file) {
  const std::shared_ptr<LoadedTower> tower = tower_for(tokenizer, file);
  return read_picture(file, [&](std::string_view bytes) { return tower->encoder->describe(bytes); });
}

void check_pictures(const LoadedTokenizer& tokenizer, text::Conversation& conversation) {
  for (text::Turn& turn : conversation.turns) {
    for (text::Part& part : turn.parts) {
      const auto* picture = std::get_if<text::PicturePart>(&part);
      if (picture == nullptr) continue;
      if (turn.role == "tool") {
        if (!can_show(tokenizer, picture->file)) part = text::TextPart{std::string(text::unshown_part)};
      } else if (tokenizer.is_text_only) {
        reject_argument("{} has the type '{}', but the model takes only text", picture->file.name,
                        picture->type);
      } else if (!picture->fault.empty()) {
        reject_argument("{} {}", picture->file.name, picture->fault);
      }
    }
  }
}

void expand_placeholders(const LoadedTokenizer& tokenizer, text::RenderedChat& chat) {
  if (chat.pictures.empty()) return;
  const std::shared_ptr<LoadedTower> tower = tower_for(tokenizer, chat.pictures.front());
  require_few_pictures(chat.pictures.size());
  const std::string& placeholder = tower->encoder->placeholder();
  const std::vector<std::size_t> places = find_placeholders(chat, placeholder);
  if (places.size() != chat.pictures.size()) {
    reject_argument(
        "the prompt needs the placeholder {} once for each picture, but has {} for {}; a chat template "
        "may show only the user's pictures",
        placeholder, places.size(), chat.pictures.size());
  }
  std::string expanded;
  std::size_t copied = 0;
  auto said = chat.from_request.begin();
  const auto copy_until = [&](std::size_t end) {
    for (; said != chat.from_request.end() && said->begin < end; ++said)
      *said = {said->begin - copied + expanded.size(), said->end - copied + expanded.size()};
    expanded.append(chat.text, copied, end - copied);
  };
  for (std::size_t i = 0; i < places.size(); ++i) {
    copy_until(places[i]);
    expanded += describe_picture(tokenizer, chat.pictures[i]).text;
    copied = places[i] + placeholder.size();
  }
  copy_until(chat.text.size());
  chat.text = std::move(expanded);
}

}  // namespace pestle
