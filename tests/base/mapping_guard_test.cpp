#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <string>

#include "base/file.hpp"
#include "support/helpers.hpp"

namespace pestle {
namespace {

constexpr std::size_t cut_file_bytes = 1 << 20;
constexpr int status_of_hosts_handler = 42;

/// Maps a file as Pestle does and another as a host program might, cuts both, and reads both.
void read_cut_files(const std::filesystem::path& ours, const std::filesystem::path& theirs) {
  const MappedFile guarded(ours);
  const void* const unguarded =
      ::mmap(nullptr, cut_file_bytes, PROT_READ, MAP_PRIVATE, File(theirs, O_RDONLY).descriptor(), 0);
  for (const auto& path : {ours, theirs}) std::filesystem::resize_file(path, 0);
  if (guarded.bytes().back() != std::byte{0}) ::_exit(1);
  std::filesystem::remove_all(ours.parent_path());
  ::_exit(*static_cast<const volatile char*>(unguarded));
}

/// Each case starts a fresh process, which has mapped nothing yet.
void expect_end(void (*hosts_handler)(int), const testing::Matcher<int>& status) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run = [&] {
    std::signal(SIGBUS, hosts_handler);
    const test::TemporaryFolder folder;
    const std::string content(cut_file_bytes, 'x');
    read_cut_files(folder.write("ours", content), folder.write("theirs", content));
  };
  EXPECT_EXIT(run(), testing::Matches(status), "");
}

TEST(MappedFile, ReadsAsZerosOnceCutAndSaysSo) {
  const test::TemporaryFolder folder;
  const MappedFile file(folder.write("weights", std::string(cut_file_bytes, 'x')));
  file.require_unchanged();
  std::filesystem::resize_file(file.path(), 10);
  EXPECT_EQ(file.bytes().back(), std::byte{0});
  std::filesystem::remove(file.path());
  EXPECT_THAT(test::error_of([&] { file.require_unchanged(); }),
              testing::HasSubstr("weights: the file was cut"));
}

TEST(MappedFileDeathTest, AHostsOwnFaultGoesToItsHandler) {
  expect_end([](int) { ::_exit(status_of_hosts_handler); },
             testing::Truly(testing::ExitedWithCode(status_of_hosts_handler)));
}

TEST(MappedFileDeathTest, AHostsOwnFaultIsFatalWithoutOne) {
  expect_end(SIG_DFL, testing::Truly(testing::KilledBySignal(SIGBUS)));
}

}  // namespace
}  // namespace pestle
