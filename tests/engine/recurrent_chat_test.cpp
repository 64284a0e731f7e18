// How much of a chat is computed again, for a model whose states are too large to keep after every page.
#include <gtest/gtest.h>

#include <algorithm>

#include "engine/scheduler.hpp"
#include "support/random.hpp"

namespace pestle::engine {
namespace {

using Tokens = std::vector<TokenId>;

struct ChatSetting {
  compiler::PageShape shape;
  std::int64_t kept_pages;
  std::int64_t pages = 20000;
};

class RecurrentChatTest : public testing::TestWithParam<ChatSetting> {
 public:
  static constexpr TokenId mark = 1000;

  RecurrentChatTest() { scheduler.pool().keep_idle(GetParam().kept_pages); }

  Tokens words(std::int64_t least, std::int64_t most) {
    return random.tokens(random.between(least, most), mark);
  }

  static Tokens with_message(Tokens chat, const Tokens& text) {
    chat.insert(chat.end(), {mark, 1, 2});
    chat.insert(chat.end(), text.begin(), text.end());
    return chat;
  }

  /// Expects that only what follows the last whole page of `known` is computed. Returns prompt and reply.
  Tokens ask(const Tokens& chat, const Tokens& known, const Tokens& reply) {
    const Tokens prompt = with_message(chat, {});
    std::vector<std::int64_t> marks;
    for (std::int64_t i = 0; i < std::ssize(prompt); ++i) {
      if (prompt[i] == mark) marks.push_back(i);
    }
    Sequence& sequence =
        scheduler.add(prompt, std::ssize(prompt) - 1, std::ssize(prompt) + std::ssize(reply), {}, marks);
    std::int64_t computed = 0;
    for (auto next = reply.begin(); next != reply.end();) {
      scheduler.plan();
      computed += std::ssize(scheduler.take_batch().token_ids);
      if (!scheduler.outputs().empty()) sequence.tokens.push_back(*next++);
    }
    const std::int64_t fresh = prompt.end() - std::ranges::mismatch(prompt, known).in1;
    EXPECT_LE(computed - (std::ssize(reply) - 1), fresh + device::page_tokens);
    const Tokens all = sequence.tokens;
    scheduler.finish(sequence);
    return all;
  }

  test::Random random{7};
  Scheduler scheduler{Capacity{512, 16, GetParam().pages, 20000, GetParam().shape}};
  Tokens system = with_message({}, words(900, 1100));
};

TEST_P(RecurrentChatTest, EachTurnComputesItsNewTokensAndAtMostAPage) {
  Tokens chat = system;
  for (int turn = 0; turn < 20; ++turn)
    chat = ask(with_message(chat, words(1, 300)), turn == 0 ? Tokens{} : chat, words(1, 500));
  ask(with_message(system, words(1, 300)), chat, words(1, 50));
}

TEST_P(RecurrentChatTest, SoDoesOneThatIsEditedOrRegenerated) {
  Tokens chat = system;
  for (int turn = 0; turn < 20; ++turn) {
    const Tokens first = ask(with_message(chat, words(1, 300)), turn == 0 ? Tokens{} : chat, words(1, 500));
    const Tokens edited = with_message(chat, words(1, 300));
    const Tokens second = ask(edited, first, words(1, 500));
    chat = ask(edited, second, words(1, 500));
  }
  ask(with_message(system, words(1, 300)), chat, words(1, 50));
}

TEST_P(RecurrentChatTest, AndOneWhoseEarlierThinkingIsDropped) {
  Tokens chat = system;
  Tokens known;
  for (int turn = 0; turn < 20; ++turn) {
    chat = with_message(chat, words(1, 300));
    known = ask(chat, known, words(500, 2000));
    chat = with_message(chat, words(1, 200));
  }
}

TEST_P(RecurrentChatTest, AStartWithNoMarksIsFoundOnceTwoPromptsHavePartedThere) {
  Tokens first = words(700, 700);
  Tokens second = first;
  Tokens third = first;
  for (Tokens* prompt : {&first, &second, &third})
    std::ranges::copy(words(400, 400), std::back_inserter(*prompt));
  ask(first, {}, {1});
  ask(second, {}, {1});
  ask(third, second, {1});
}

TEST_P(RecurrentChatTest, ManyRequestsLeaveOnlySoManyCheckpoints) {
  for (int request = 0; request < 300; ++request) ask(words(70, 120), {}, {1});
  const compiler::PageShape& shape = GetParam().shape;
  EXPECT_LE(scheduler.pool().idle(), 300 + 72 * shape.state_groups / shape.groups());
}

INSTANTIATE_TEST_SUITE_P(ForAServiceAndForOneCaller, RecurrentChatTest,
                         testing::Values(ChatSetting{{1, 0, 0, 25, 15, 50}, 10000},
                                         ChatSetting{{1, 0, 0, 25, 15, 50}, 0},
                                         ChatSetting{{1, 1, 256, 25, 15, 50}, 10000},
                                         ChatSetting{{1, 1, 256, 25, 15, 50}, 0}));

/// There is room for a few checkpoints a chat, but not for all of its landmarks.
class CrowdedChatsTest : public RecurrentChatTest {
 public:
  static constexpr int users = 12;
};

TEST_P(CrowdedChatsTest, ThoseThatTakeTurnsDoNotPushEachOtherOut) {
  std::vector<Tokens> chats(users, system);
  std::vector<Tokens> known(users);
  for (int turn = 0; turn < 8; ++turn) {
    for (int user = 0; user < users; ++user) {
      Tokens& chat = chats[user];
      chat = with_message(chat, words(64, 128));
      known[user] = ask(chat, known[user], words(64, 200));
      const bool drops_thinking = user % 2 == 1;
      chat = drops_thinking ? with_message(chat, words(64, 128)) : known[user];
    }
  }
  ask(with_message(system, words(1, 300)), known.front(), words(1, 50));
}

TEST_P(CrowdedChatsTest, NorDoThoseThatHaveEndedKeepAMessageFromBeingEdited) {
  for (int request = 0; request < 100; ++request) ask(words(200, 400), {}, words(64, 200));
  Tokens chat = system;
  for (int turn = 0; turn < 8; ++turn) {
    const Tokens first = ask(with_message(chat, words(1, 300)), turn == 0 ? Tokens{} : chat, words(1, 500));
    chat = ask(with_message(chat, words(1, 300)), first, words(1, 500));
  }
}

INSTANTIATE_TEST_SUITE_P(ByDefaultAndInLimitedMemory, CrowdedChatsTest,
                         testing::Values(ChatSetting{{1, 0, 0, 25, 15, 50}, 10000},
                                         ChatSetting{{1, 0, 0, 25, 15, 50}, 2000, 2000},
                                         ChatSetting{{1, 1, 256, 50, 30, 50}, 2000, 2000}));

}  // namespace
}  // namespace pestle::engine
