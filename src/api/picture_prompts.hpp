// Pictures' part in turning a conversation into tokens.
#pragma once

#include "loading/loaded_tokenizer.hpp"
#include "loading/picture_encoder.hpp"
#include "text/conversation/conversation.hpp"

namespace pestle {

/// For a model that takes only text.
[[noreturn]] void refuse_picture(const PictureFile& file);

/// Reads only its header. Throws if the model cannot be shown it.
PictureInfo describe_picture(const LoadedTokenizer& tokenizer, const PictureFile& file);

/// Throws for a picture that the model cannot be shown, unless a tool gave it: then the model is told so.
void check_pictures(const LoadedTokenizer& tokenizer, text::Conversation& conversation);

/// Replaces each picture's placeholder with the text that stands for it. One in a user's text stays text.
void expand_placeholders(const LoadedTokenizer& tokenizer, text::RenderedChat& chat);

}  // namespace pestle
