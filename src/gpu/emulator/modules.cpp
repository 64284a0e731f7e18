#include "gpu/emulator/modules.hpp"

#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "gpu/emulator/processor.hpp"
#include "gpu/emulator/settings.hpp"

namespace pestle::gpu::emulator {
namespace {

namespace fs = std::filesystem;

class TemporaryFolder {
 public:
  TemporaryFolder() : path_((fs::temp_directory_path() / "pestle-emulator-XXXXXX").string()) {
    if (::mkdtemp(path_.data()) == nullptr) std::abort();
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  std::string operator/(const char* name) const { return path_ + '/' + name; }

 private:
  std::string path_;
};

std::string read_all(const std::string& file) {
  return (std::ostringstream() << std::ifstream(file, std::ios::binary).rdbuf()).str();
}

void run_command(std::vector<std::string> words, const std::string& log) {
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  pid_t child = 0;
  if (::posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), environ) == 0) {
    while (::waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
    }
  }
  ::posix_spawn_file_actions_destroy(&actions);
}

}  // namespace

void* load_library(const void* image, const Gpu& gpu) {
  const auto* const bytes = static_cast<const char*>(image);
  if (std::strncmp(bytes, ELFMAG, SELFMAG) != 0) return nullptr;
  // The call gives no size, but the table of sections comes last.
  Elf64_Ehdr header;
  std::memcpy(&header, bytes, sizeof header);
  const TemporaryFolder folder;
  const std::string file = folder / "kernels.so";
  std::ofstream(file, std::ios::binary)
      << std::string_view(bytes, header.e_shoff + header.e_shnum * header.e_shentsize);
  const std::string stand_in = setting("KERNELS");
  void* const library = ::dlopen((stand_in.empty() ? file : stand_in).c_str(), RTLD_NOW);
  if (library == nullptr) return nullptr;
  auto* const attach = reinterpret_cast<Attach*>(::dlsym(library, "pestle_attach"));
  if (attach != nullptr && attach(&machine()) == static_cast<int>(gpu.unit)) return library;
  ::dlclose(library);
  return nullptr;
}

Compiled compile_library(const std::string& source, const Gpu& gpu) {
  const TemporaryFolder folder;
  std::ofstream(folder / "kernels.cpp") << source;
  run_command({PESTLE_HOST_COMPILER, "-std=c++17", "-O1", "-shared", "-fPIC", "-fvisibility=hidden",
               "-ffp-contract=off", "-fno-strict-aliasing", "-fno-exceptions", "-nodefaultlibs",
               std::string("-DPESTLE_EMULATED=") + gpu.unit_name, "-I", PESTLE_SOURCE_FOLDER,
               folder / "kernels.cpp", "-o", folder / "kernels.so", "-lm", "-lc"},
              folder / "log");
  return {read_all(folder / "kernels.so"), read_all(folder / "log")};
}

}  // namespace pestle::gpu::emulator
