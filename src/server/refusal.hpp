#pragma once

#include <exception>
#include <filesystem>
#include <string>
#include <utility>

#include "pestle/common.hpp"

namespace pestle::server {

/// Why a request gets an error in place of its answer. Copies go to other threads, so they share nothing, as
/// those of a `std::runtime_error` would.
struct Refusal : std::exception {
  Refusal(int http_status, std::string text, std::string error_code = {}, std::string field = {})
      : status(http_status), message(std::move(text)), code(std::move(error_code)), param(std::move(field)) {}

  const char* what() const noexcept override { return message.c_str(); }

  int status;
  std::string message;
  std::string code;
  std::string param;
};

/// The library's error as a client should see it.
Refusal refusal_of(const Error& error);

/// `message` with the files in `folder` called by their names alone, since a client need not know where they
/// are.
std::string without_folder(std::string message, const std::filesystem::path& folder);

/// Runs work that reads the field `param` alone, such as tokenizing it, so that any error is the client's.
template <class Work>
auto blaming(const std::string& param, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::context_overflow) throw;
    throw Refusal(400, error.what(), "invalid_value", param);
  }
}

}  // namespace pestle::server
