#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "text/dialects/call_reader.hpp"
#include "text/dialects/reply_form.hpp"

namespace pestle::text {

/// Reads `{"name": ..., "arguments": {...}}` a byte at a time. The members may come in any order, and
/// `parameters` may stand for `arguments`. Any other member is an argument that the model has misplaced.
class EnvelopeReader final : public CallReader {
 public:
  /// `keys` must outlive it.
  explicit EnvelopeReader(const Envelope& keys) : keys_(keys) {}

  Step read(std::string_view text, bool is_last) override;

  /// Empty until all of it has come.
  const std::string& name() const { return name_; }
  bool has_arguments() const { return has_arguments_; }
  /// Whether a member so far is one that calls do not have.
  bool has_other_member() const { return has_other_member_; }
  /// Adds the other members to the arguments, and only then closes them. Returns those that cannot be
  /// arguments, as they were written: a call's `id`, or a name that the arguments have already.
  std::string finish() override;

 private:
  enum class Place : std::uint8_t { before_object, between_members, key, before_colon, value };
  struct Member {
    std::string key;
    std::string written;
  };

  /// A byte that breaks the call is not part of it.
  Status push(char byte);
  Status push_to_value(char byte);
  /// Adds to the key or value in hand, and returns whether that closes it.
  bool extend(char byte);
  bool end_key();
  bool end_value();
  bool read_own_member(const std::string& value);
  bool at_name() const { return (member_.key == keys_.name_key || member_.key == "name") && name_.empty(); }
  bool at_arguments() const {
    return (member_.key == keys_.arguments_key || member_.key == "arguments" ||
            member_.key == "parameters") &&
           !has_arguments_;
  }

  const Envelope& keys_;
  Place place_ = Place::before_object;
  std::string token_;  ///< The key or value in hand, as it was written.
  int depth_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
  bool in_arguments_ = false;
  Member member_;  ///< The one in hand.
  std::vector<Member> others_;
  std::string name_;
  bool holds_brace_ = false;
  bool has_arguments_ = false;
  bool has_other_member_ = false;
};

}  // namespace pestle::text
