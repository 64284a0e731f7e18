// The decoder of Idefics3 (Laurencon et al., 2024) and of SmolVLM (Marafioti et al., 2025) is a Llama.
#include <string>

#include "models/decoders/families.hpp"

namespace pestle::models {

Decoder idefics3(const Source& source) {
  Source text = text_part(source, {"vision_model", "connector"});
  text.root = text.root["text_model"];
  text.tied = source.config.get<bool>("tie_word_embeddings", false) ||
              text.config.get<bool>("tie_word_embeddings", false);
  if (text.config.get<std::string>("model_type", "llama") != "llama")
    text.config.reject("model_type", R"(must be "llama")");
  return llama(text);
}

}  // namespace pestle::models
