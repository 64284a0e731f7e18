// The engine's side of the prefix cache on disk, on a device whose buffers the host cannot read.
#include "engine/disk/disk_cache.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include "base/draft_file.hpp"
#include "compiler/compile.hpp"
#include "engine/disk/part_file.hpp"
#include "engine/engine.hpp"
#include "support/floats.hpp"
#include "support/graphs.hpp"
#include "support/helpers.hpp"
#include "support/sealed_device.hpp"

namespace pestle::engine {
namespace {

class DiskCacheTest : public testing::Test {
 public:
  struct Reply {
    std::int64_t reused = 0;
    std::vector<float> logits;
  };

  DiskCacheTest() {
    test::write_tiny_llama(model.path());
    plan = compiler::compile(test::load_graph(model.path()), device, {128, 8});
  }

  void restart(std::int64_t waiting_bytes = DiskCache::usual_waiting_bytes, std::int64_t pages = 40) {
    engine.emplace(device, plan, test::tiny_context, pages);
    engine->keep_on_disk(std::make_unique<DiskCache>(directory.path(), 1 << 30, Observer{}, waiting_bytes),
                         plan, "tiny");
  }

  Request request(std::size_t id, int tokens = 400) const {
    return {.id = id,
            .prompt = test::Random(id).tokens(tokens, test::tiny_vocabulary),
            .max_tokens = 2,
            .sharing = {.stored_salt = Digest{}}};
  }

  Reply run(const Request& work) {
    engine->submit(work);
    Reply reply;
    while (!engine->idle()) {
      for (const Event& event : engine->step()) {
        reply.reused = event.reused_tokens;
        reply.logits.insert(reply.logits.end(), event.logits.begin(), event.logits.end());
      }
    }
    return reply;
  }

  /// No file can be added while it is open.
  std::unique_ptr<File> lock_folder() const {
    auto folder = std::make_unique<File>(PrefixFolder::prepare(directory.path()), O_RDONLY);
    ::flock(folder->descriptor(), LOCK_EX);
    return folder;
  }

  std::int64_t files() const {
    return std::ranges::count_if(std::filesystem::directory_iterator(PrefixFolder::prepare(directory.path())),
                                 [](const auto& file) { return file.path().extension() == ".kv"; });
  }

  test::TemporaryFolder model;
  test::TemporaryFolder directory;
  test::SealedDevice device{{.threads = 1}};
  compiler::Plan plan;
  std::optional<Engine> engine;
};

TEST_F(DiskCacheTest, StepsDoNotWaitForTheDiskAndAnIdleEngineCatchesUp) {
  restart(/*waiting_bytes=*/1);
  std::unique_ptr<File> lock = lock_folder();
  const Reply computed = run(request(1));
  EXPECT_EQ(files(), 0);
  lock.reset();
  engine->disk_cache()->flush();
  EXPECT_EQ(files(), 6);
  restart();
  const Reply restored = run(request(1));
  EXPECT_EQ(restored.reused, 384);
  EXPECT_TRUE(test::same_bits(restored.logits, computed.logits));
}

TEST_F(DiskCacheTest, APageThatLeftTheBacklogForOtherTokensIsNotWritten) {
  restart(/*waiting_bytes=*/1, /*pages=*/7);
  std::unique_ptr<File> lock = lock_folder();
  const std::array computed{run(request(1)), run(request(2))};
  lock.reset();
  restart();
  for (const std::size_t id : {1, 2}) {
    const Reply reply = run(request(id));
    EXPECT_EQ(reply.reused, id == 1 ? 64 : 384);
    EXPECT_TRUE(test::same_bits(reply.logits, computed[id - 1].logits));
  }
}

TEST_F(DiskCacheTest, ARequestThatIsCancelledWhileItIsRestoredLeavesNothingBehind) {
  restart();
  const Reply computed = run(request(1));
  restart();
  engine->submit(request(1));
  EXPECT_TRUE(engine->step().empty());
  EXPECT_EQ(engine->pages().held(), 6);
  engine->cancel(1);
  EXPECT_EQ(engine->pages().held() + engine->pages().idle(), 0);
  EXPECT_TRUE(test::same_bits(run(request(1)).logits, computed.logits));
}

TEST_F(DiskCacheTest, AReplyGoesOnWhileAPromptIsRestored) {
  restart();
  run(request(1));
  restart();
  Request reply = request(2, 5);
  reply.max_tokens = 600;
  engine->submit(reply);
  engine->step();
  engine->submit(request(1));
  while (engine->running() == 2)
    EXPECT_THAT(engine->step(), testing::Contains(testing::Field(&Event::request, 2)));
}

TEST_F(DiskCacheTest, ADraftModelRestoresItsOwnPages) {
  const Request work = request(1);
  const Sequence sequence{.tokens = work.prompt, .prompt_length = 400, .sharing = work.sharing};
  std::vector<std::int64_t> backlogs;
  std::vector<TokenId> guesses;
  for (int start = 0; start < 2; ++start) {
    DiskCache cache(directory.path(), 1 << 30, {});
    const auto drafter = make_model_drafter(device, plan, test::tiny_context, 40, 0, {}, &cache, "draft");
    std::unique_lock lock = cache.lock_engine();
    drafter->begin(sequence, 500);
    std::array drafts{Draft{&sequence, &work.sampling}};
    drafter->guess(drafts);
    backlogs.push_back(drafter->backlog(sequence));
    while (!drafts[0].token) drafter->guess(drafts);
    guesses.push_back(*drafts[0].token);
    drafter->end(sequence);
    lock.unlock();
    cache.flush();
  }
  EXPECT_THAT(backlogs, testing::ElementsAre(400 - 128, 400 - 384));
  EXPECT_EQ(guesses[0], guesses[1]);
}

TEST(PrefixFolder, ADraftCountsAndStaysWhileItsWriterLives) {
  const test::TemporaryFolder directory;
  const PrefixFolder folder(directory.path(), 3 * 4096);
  const std::string first = part_file_name({1}, Part::lasting);
  const std::string second = part_file_name({2}, Part::lasting);
  const std::array<std::byte, 100> bytes{};
  const DraftFile draft(folder.path_of(part_draft_name(first)), owner_only);
  draft.file().write_all(bytes);
  const PrefixFolder::Time now = std::chrono::system_clock::now();
  EXPECT_TRUE(folder.write(first, bytes, now));
  EXPECT_FALSE(folder.write(second, bytes, now - std::chrono::seconds(1)));
  EXPECT_TRUE(folder.has(first));
  // A file from before the clock was set back must not stay for ever.
  folder.touch(first, now + std::chrono::hours(24));
  EXPECT_TRUE(folder.write(second, bytes, now));
  EXPECT_FALSE(folder.has(first));
}

}  // namespace
}  // namespace pestle::engine
