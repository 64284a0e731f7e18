#include "quantizer/seeds.hpp"

#include <fmt/core.h>

#include <array>
#include <string_view>

namespace pestle::quantizer {
namespace {

// The lists' lengths have no common factor, so the pairs do not repeat.

constexpr auto subjects = std::to_array<std::string_view>({"volcanoes",
                                                           "compound interest",
                                                           "the printing press",
                                                           "sleep",
                                                           "jazz",
                                                           "electric cars",
                                                           "bread",
                                                           "chess",
                                                           "vaccines",
                                                           "a trip to Japan",
                                                           "databases",
                                                           "honeybees",
                                                           "elections",
                                                           "black holes",
                                                           "growing tomatoes",
                                                           "the Silk Road",
                                                           "running a marathon",
                                                           "machine learning",
                                                           "raising children",
                                                           "contract law",
                                                           "Shakespeare",
                                                           "inflation",
                                                           "coral reefs",
                                                           "passwords",
                                                           "friendship",
                                                           "bridges",
                                                           "genetics",
                                                           "photography",
                                                           "free will",
                                                           "starting a business",
                                                           "the Cold War",
                                                           "prime numbers",
                                                           "dogs",
                                                           "climate change",
                                                           "learning a language",
                                                           "cloud computing",
                                                           "football",
                                                           "stress at work",
                                                           "ancient Egypt",
                                                           "chemical reactions",
                                                           "buying a home",
                                                           "film making",
                                                           "healthy eating",
                                                           "probability",
                                                           "social media",
                                                           "trains",
                                                           "exams"});

constexpr auto programs = std::to_array<std::string_view>(
    {"reverses a linked list", "counts the words in a file", "parses dates",
     "finds the shortest path in a graph", "checks an email address", "retries a failed HTTP request",
     "lists each customer's latest order", "multiplies two matrices", "keeps a cache of limited size",
     "reads a CSV file and averages a column", "removes duplicates from a list",
     "schedules tasks on several threads", "plays a guessing game"});

constexpr auto languages = std::to_array<std::string_view>(
    {"Python", "JavaScript", "C++", "Python", "Java", "SQL", "Go", "Python", "TypeScript", "C", "Bash"});

// {0} is a subject, {1} what a program does, {2} its language, and {3} and {4} are numbers.
constexpr auto requests = std::to_array<std::string_view>(
    {"Explain {0} to me in plain words.",
     "Write a {2} program that {1}.",
     "Write a short story that involves {0}.",
     "What are the most common mistakes about {0}?",
     "A tank holds {3} litres and loses {4} litres an hour. When is it a quarter full? Think step by step.",
     "Write an email that invites my colleagues to a talk on {0}.",
     "Erkläre mir auf Deutsch das Thema \"{0}\".",
     "I need advice about {0}. Where should I start?",
     "How would you design and test code that {1}? Use {2}.",
     "Give a detailed history of {0}.",
     "List five facts about {0} as a JSON array of objects, then discuss one.",
     "Write an essay on why {0} should matter to everyone.",
     "Escribe en español un artículo sobre este tema: {0}.",
     "Compare two views of {0}, with the pros and cons of each.",
     "Solve {4}x + {3} = 2x^2, and explain each step.",
     "How does one get better at understanding {0}? Make me a step-by-step guide.",
     "请用中文介绍一下这个主题:{0}",
     "Can you tell me something surprising about {0}, and why it is so?",
     "Write a poem about {0}, and say what it means.",
     "My {2} code that {1} is slow and has a bug. What could be wrong?",
     "Write a dialogue between a teacher and a curious child about {0}.",
     "Écris en français un texte sur ce sujet : {0}.",
     "What would an expert say are the open problems in {0}? Be technical."});

constexpr auto openings = std::to_array<std::string_view>(
    {"The history of {0} is", "\"\"\"A module that {1}.\"\"\"\n\nimport",
     "Chapter {4}\n\nShe had never cared about {0}, until the morning", "Abstract. We study {0} and",
     "// A {2} library that {1}.\n//\n//", "I have been reading about {0} lately, and honestly",
     "Reference manual\n****************\n\n{4}. A function that {1}\n\nThe",
     "LONDON (news) - A report on {0} published on Tuesday", "# Notes on {0}\n\n## Overview\n\n",
     "class Worker:\n    \"\"\"It {1}.\"\"\"\n\n    def",
     "Question: what is known about {0}?\nAnswer:", "Terms and conditions\n\n{4}.1 In this agreement on {0},",
     "#include <stdio.h>\n\n/* This file {1}. */\n", "Lecture {4}: {0}\n\nDefinition.",
     "Dear Sir,\n\nOn the matter of {0}, I must", "This program {1}. The idea behind the algorithm is",
     "Table {4}. Figures on {0}, by year\n\n|"});

std::string fill_in(std::string_view form, std::int64_t number) {
  const auto pick = [&](const auto& list) { return list[number % std::ssize(list)]; };
  return fmt::format(fmt::runtime(form), pick(subjects), pick(programs), pick(languages),
                     120 + number * 37 % 800, 3 + number % 19);
}

}  // namespace

std::string request_number(std::int64_t number) {
  return fill_in(requests[number % std::ssize(requests)], number);
}

std::string opening_number(std::int64_t number) {
  return fill_in(openings[number % std::ssize(openings)], number);
}

}  // namespace pestle::quantizer
