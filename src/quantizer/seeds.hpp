// What a model is asked to write about, so that its text is as varied as what it will be used on.
#pragma once

#include <cstdint>
#include <string>

namespace pestle::quantizer {

/// A user's message. Neighbouring numbers give different subjects and different kinds of task.
std::string request_number(std::int64_t number);

/// The first words of a document: an article, a story, a program and so on.
std::string opening_number(std::int64_t number);

}  // namespace pestle::quantizer
