// The collectives among threads, for more ranks and smaller pieces than processes could afford.
#include <gmock/gmock.h>

#include <condition_variable>
#include <deque>
#include <map>
#include <thread>

#include "comm/ordered_collectives.hpp"

namespace pestle::comm {
namespace {

struct Mail {
  std::mutex mutex;
  std::condition_variable changed;
  std::map<std::pair<int, int>, std::deque<std::vector<float>>> boxes;
};

class AmongThreads final : public OrderedCollectives {
 public:
  AmongThreads(Mail& mail, int rank, int size) : OrderedCollectives(rank, size), mail_(mail), rank_(rank) {}

  void swap_all(std::span<const Swap> swaps, std::int64_t count) override {
    std::unique_lock lock(mail_.mutex);
    for (const auto& [peer, from, to] : swaps) {
      if (from != nullptr) mail_.boxes[{rank_, peer}].emplace_back(from, from + count);
    }
    mail_.changed.notify_all();
    for (const auto& [peer, from, to] : swaps) {
      if (to == nullptr) continue;
      auto& box = mail_.boxes[{peer, rank_}];
      mail_.changed.wait(lock, [&] { return !box.empty(); });
      ASSERT_EQ(box.front().size(), count);
      std::ranges::copy(box.front(), to);
      box.pop_front();
    }
  }

 private:
  void copy(const float* from, float* to, std::int64_t count) override { std::copy_n(from, count, to); }
  void add_in_order(const float* parts, float* sum, std::int64_t count) override {
    std::copy_n(parts, count, sum);
    for (std::int64_t i = count; i < size() * count; ++i) sum[i % count] += parts[i];
  }
  std::span<float> scratch() override { return scratch_; }

  Mail& mail_;
  int rank_;
  std::vector<float> scratch_ = std::vector<float>(1000);
};

/// Their sum depends on its order.
std::vector<float> values_of(int rank, std::int64_t count) {
  std::vector<float> values(count);
  for (std::int64_t i = 0; i < count; ++i)
    values[i] = 1.0F / static_cast<float>((i * 31 + rank * 17) % 101 + 1);
  return values;
}

void check_rank(Mail& mail, int rank, int size, std::int64_t count) {
  AmongThreads collectives(mail, rank, size);
  const std::vector<float> own = values_of(rank, size * count);
  std::vector<float> sums(size * count);
  std::vector<float> gathered;
  for (int peer = 0; peer < size; ++peer) {
    std::ranges::transform(sums, values_of(peer, size * count), sums.begin(), std::plus{});
    std::ranges::copy(values_of(peer, count), std::back_inserter(gathered));
  }
  std::vector<float> result(count);
  collectives.all_reduce(own.data(), result.data(), count);
  EXPECT_TRUE(std::ranges::equal(result, std::span(sums).first(count)));
  collectives.reduce_scatter(own.data(), result.data(), count);
  EXPECT_TRUE(std::ranges::equal(result, std::span(sums).subspan(rank * count, count)));
  for (int root = 0; root < size; ++root) {
    result = values_of(rank, count);
    collectives.broadcast(result.data(), count, root);
    EXPECT_EQ(result, values_of(root, count));
  }
  result.resize(size * count);
  collectives.all_gather(own.data(), result.data(), count);
  EXPECT_EQ(result, gathered);
}

TEST(Collectives, SumInTheOrderOfTheRanksWhateverTheLength) {
  for (const int size : {1, 2, 3, 5, 8}) {
    for (const std::int64_t count : {1, 7, 600, 4099}) {
      Mail mail;
      std::vector<std::jthread> ranks;
      ranks.reserve(size);
      for (int rank = 0; rank < size; ++rank)
        ranks.emplace_back(check_rank, std::ref(mail), rank, size, count);
    }
  }
}

}  // namespace
}  // namespace pestle::comm
