// A handle is a number that is never issued twice, not an address, so any value at all can be checked.
#pragma once

#include <atomic>
#include <memory>
#include <string_view>

#include "pestle/pestle.h"

namespace pestle {
struct Encodings;
class SharedModel;
class Tokenizer;
}  // namespace pestle

namespace pestle::c {

struct Replies;
struct KeptTranscript;

/// What a handle stands for.
template <class Handle>
struct Target;
template <>
struct Target<pestle_cancel> {
  using Type = std::atomic<bool>;
  static constexpr std::string_view name = "pestle_cancel";
};
template <>
struct Target<pestle_model> {
  using Type = SharedModel;
  static constexpr std::string_view name = "pestle_model";
};
template <>
struct Target<pestle_tokenizer> {
  using Type = Tokenizer;
  static constexpr std::string_view name = "pestle_tokenizer";
};
template <>
struct Target<pestle_replies> {
  using Type = Replies;
  static constexpr std::string_view name = "pestle_replies";
};
template <>
struct Target<pestle_transcript> {
  using Type = KeptTranscript;
  static constexpr std::string_view name = "pestle_transcript";
};
template <>
struct Target<pestle_labels> {
  using Type = Encodings;
  static constexpr std::string_view name = "pestle_labels";
};

template <class Handle>
using Object = std::shared_ptr<typename Target<Handle>::Type>;

void* issue_untyped(std::shared_ptr<void> object, std::string_view type);
std::shared_ptr<void> find_untyped(const void* handle, std::string_view type, bool withdraw);

template <class Handle>
Handle* issue(Object<Handle> object) {
  return static_cast<Handle*>(issue_untyped(std::move(object), Target<Handle>::name));
}

/// Throws unless the handle is live and of its type. The result keeps the object alive.
template <class Handle>
Object<Handle> find(Handle* handle) {
  return std::static_pointer_cast<typename Target<Handle>::Type>(
      find_untyped(handle, Target<Handle>::name, false));
}

template <class Handle>
void withdraw(Handle* handle) {
  find_untyped(handle, Target<Handle>::name, true);
}

/// For the `cancel` among a call's options, which may be null.
inline Object<pestle_cancel> find_if_given(pestle_cancel* cancel) {
  return cancel == nullptr ? nullptr : find(cancel);
}

}  // namespace pestle::c
