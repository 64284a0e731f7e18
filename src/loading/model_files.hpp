// From what a user named to the files of a model that Pestle can run.
#pragma once

#include <filesystem>

#include "formats/model_folder.hpp"
#include "pestle/model.hpp"

namespace pestle {

/// They refuse any other model before its weights are downloaded.
FetchOptions for_supported_models();

/// Whether it names one kind of draft, which only a model that generates text can have.
bool asks_for_draft(const LoadOptions& options);
bool names_draft_model(const LoadOptions& options);

/// An adapter was trained with the tokenizer and the template that were saved beside it, so those come first.
struct TokenizerFolders {
  std::filesystem::path vocabulary;
  std::filesystem::path chat_template;
};

TokenizerFolders find_tokenizer_folders(const std::filesystem::path& model, const LoadOptions& options);

}  // namespace pestle
