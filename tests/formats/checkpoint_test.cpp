#include "formats/checkpoint.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <random>

#include "support/helpers.hpp"

namespace pestle {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Key;

std::string length_prefix(std::uint64_t length) {
  std::string bytes;
  for (int i = 0; i < 8; ++i) bytes += static_cast<char>(length >> (8 * i));
  return bytes;
}

std::string entry(std::string_view name, std::string_view type, std::string_view shape,
                  std::string_view offsets) {
  return fmt::format(R"("{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{}]}})", name, type, shape, offsets);
}

std::string safetensors(const std::vector<std::string>& entries, std::string_view data,
                        std::size_t padding = 0) {
  const std::string header = fmt::format("{{{}}}{}", fmt::join(entries, ","), std::string(padding, ' '));
  return length_prefix(header.size()) + header + std::string(data);
}

std::string one_tensor(std::string_view name) {
  return safetensors({entry(name, "F32", "1", "0,4")}, "data");
}

std::string_view content_of(const StoredTensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.bytes.data()), tensor.bytes.size()};
}

struct Checkpoint : testing::Test {
  TensorMap open() const { return open_checkpoint(folder.path()); }
  std::string error() const {
    return test::error_of([&] { open(); });
  }
  TensorMap open(std::string_view content) const {
    folder.write("model.safetensors", content);
    return open();
  }
  std::string error(std::string_view content) const {
    return test::error_of([&] { open(content); });
  }
  void write_index(std::string_view weight_map) const {
    folder.write("model.safetensors.index.json",
                 fmt::format(R"({{"metadata":{{"total_size":8}},"weight_map":{{{}}}}})", weight_map));
  }

  test::TemporaryFolder folder;
};

TEST_F(Checkpoint, TensorsMayHaveAnyAlignmentAndOrder) {
  for (std::size_t padding = 0; padding < 8; ++padding) {
    const TensorMap tensors = open(safetensors(
        {entry("w", "F32", "1,2", "3,11"), R"("__metadata__":{"format":"pt"})", entry("u", "U8", "3", "0,3")},
        "abc01234567", padding));
    ASSERT_THAT(tensors, ElementsAre(Key("u"), Key("w")));
    EXPECT_EQ(content_of(tensors.at("u")), "abc");
    EXPECT_EQ(content_of(tensors.at("w")), "01234567");
    EXPECT_THAT(tensors.at("w").shape, ElementsAre(1, 2));
  }
}

TEST_F(Checkpoint, ScalarAndEmptyTensorsLoad) {
  const TensorMap tensors =
      open(safetensors({entry("scalar", "BF16", "", "0,2"), entry("first", "F32", "0", "0,0"),
                        entry("last", "F32", "5,0", "2,2"), R"("__metadata__":null)"},
                       "ab"));
  EXPECT_THAT(tensors.at("scalar").shape, IsEmpty());
  EXPECT_EQ(content_of(tensors.at("scalar")), "ab");
  EXPECT_EQ(content_of(tensors.at("first")), "");
  EXPECT_THAT(tensors.at("last").shape, ElementsAre(5, 0));
}

TEST_F(Checkpoint, KnowsTheWidthOfEveryType) {
  const std::map<int, std::vector<std::string>> types_by_bits{
      {4, {"F4"}},
      {6, {"F6_E2M3", "F6_E3M2"}},
      {8, {"BOOL", "U8", "I8", "F8_E4M3", "F8_E5M2", "F8_E8M0", "F8_E4M3FNUZ", "F8_E5M2FNUZ"}},
      {16, {"F16", "BF16", "I16", "U16"}},
      {32, {"F32", "I32", "U32"}},
      {64, {"F64", "C64", "I64", "U64"}},
  };
  for (const auto& [bits, types] : types_by_bits) {
    for (const std::string& type : types) {
      const StoredTensor tensor =
          open(safetensors({entry("t", type, "8", fmt::format("0,{}", bits))}, std::string(bits, 'x')))
              .at("t");
      EXPECT_EQ(tensor.type_name, type);
      const bool is_weight_type = type == "F32" || type == "F16" || type == "BF16";
      EXPECT_EQ(tensor.type ? name_of(*tensor.type) : "", is_weight_type ? type : "");
    }
  }
}

TEST_F(Checkpoint, AWrongLengthNamesTheFileAndBothSizes) {
  const std::string whole = safetensors({entry("w", "U8", "1000", "0,1000")}, std::string(1000, 'x'));
  const auto sizes = [&](std::size_t found) {
    return HasSubstr(fmt::format("it has {} bytes, and its header describes {}", found, whole.size()));
  };
  EXPECT_THAT(error(whole.substr(0, whole.size() - 100)),
              AllOf(HasSubstr("model.safetensors: the file is truncated"), sizes(whole.size() - 100)));
  EXPECT_THAT(error(whole + "x"), sizes(whole.size() + 1));
  EXPECT_THAT(error(whole.substr(0, 20)),
              HasSubstr(fmt::format("has 20 bytes, and its header alone needs {}", whole.size() - 1000)));
  EXPECT_THAT(error(""), HasSubstr("empty: it has 0 bytes, and needs at least 8"));
}

TEST_F(Checkpoint, RecognisesOtherContentUnderItsName) {
  EXPECT_THAT(error("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 5\n"),
              HasSubstr("git lfs pull"));
  EXPECT_THAT(error("GGUF" + length_prefix(3)), HasSubstr("a GGUF file"));
  EXPECT_THAT(error("PK\x03\x04" + length_prefix(0)), HasSubstr("PyTorch"));
  EXPECT_THAT(error("<!DOCTYPE html>"), HasSubstr("a web page"));
}

TEST_F(Checkpoint, RefusesAnInconsistentHeader) {
  const std::string a = entry("a", "F32", "1", "0,4");
  const std::vector<std::pair<std::vector<std::string>, std::string>> cases{
      {{a, entry("b", "F32", "1", "2,6")}, R"("a" and "b" overlap)"},
      {{a, entry("b", "F32", "1", "0,4")}, "overlap"},
      {{a, entry("b", "U8", "3", "5,8")}, R"(a hole of 1 bytes before tensor "b")"},
      {{entry("a", "F32", "1", "4,8")}, "a hole of 4 bytes"},
      {{a, entry("\\u0061", "F32", "1", "4,8")}, R"("a" is repeated)"},
      {{entry("a", "F32", "3", "0,8")}, "F32 of shape [3] takes 12 bytes, but its offsets span 8"},
      {{entry("a", "F32", "4294967296,4294967296", "0,0")}, "overflows"},
      {{entry("a", "F32", "0,4294967296,4294967296", "0,0")}, "overflows"},
      {{entry("a", "U8", "8", "18446744073709551612,4")}, "must hold integers"},
      {{entry("a", "F32", "-2", "0,8")}, "must hold integers"},
      {{entry("a", "F32", "2.5", "0,8")}, "must hold integers"},
      {{entry("a", "F32", "2", "8,0")}, "[begin, end]"},
      {{entry("a", "F32", "2", "0,4,8")}, "[begin, end]"},
      {{entry("a", "F33", "2", "0,8")}, R"(unknown dtype "F33")"},
      {{entry("a", "F4", "17", "0,8")}, "whole number of bytes"},
      {{R"("a":{"dtype":"F32","shape":[2]})"}, R"(tensor "a": "data_offsets" is missing)"},
      {{R"("a":{"dtype":"F32","dtype":"I32"})"}, R"("dtype" is repeated)"},
      {{R"("a":[])"}, "must be an object"},
      {{R"("__metadata__":{"step":1})"}, "must be a string"},
      {{"\"\xff\":{}"}, "not a valid JSON object"},
      {{"\"a\":" + std::string(100'000, '[')}, "not a valid JSON object"},
  };
  for (const auto& [entries, message] : cases) {
    EXPECT_THAT(error(safetensors(entries, "01234567")),
                AllOf(HasSubstr("model.safetensors"), HasSubstr(message)));
  }
  EXPECT_THAT(error(length_prefix(0)), HasSubstr("not a valid JSON object"));
  EXPECT_THAT(error(length_prefix(100'000'001) + "{}"), HasSubstr("over the limit"));
  EXPECT_THAT(error(length_prefix(~std::uint64_t{0}) + "{}"), HasSubstr("over the limit"));
}

TEST_F(Checkpoint, AMutatedHeaderIsRefusedOrStillCoversTheDataExactly) {
  const std::string data(32, 'x');
  const std::string original = safetensors({R"("__metadata__":{"k":"v"})", entry("a", "F32", "2,3", "0,24"),
                                            entry("b", "U8", "0", "24,24"), entry("c", "BF16", "4", "24,32")},
                                           "");
  const std::vector<std::string> pieces{"",   "0",  "1",    "-",  ",",   "\"",  "[",
                                        "]",  "{",  "}",    " ",  "e9",  "\\",  "\xff",
                                        "24", "I8", "null", ",1", "F16", "F32", "9223372036854775807"};
  std::mt19937 random(1);  // NOLINT(cert-msc51-cpp): a failure must repeat
  int accepted = 0;
  constexpr int trials = 5000;
  for (int trial = 0; trial < trials; ++trial) {
    std::string header = original.substr(8);
    for (auto edits = 1 + random() % 2; edits > 0; --edits) {
      const std::size_t place = random() % header.size();
      const std::size_t removed = random() % 3;
      header.replace(place, removed, pieces[random() % pieces.size()]);
    }
    const std::size_t length = trial % 10 == 0 ? random() % 256 : header.size();
    try {
      const TensorMap tensors = open(length_prefix(length).append(header).append(data));
      std::string covered;
      for (const auto& [name, tensor] : tensors) {
        covered += content_of(tensor);
        std::size_t bytes = tensor.type ? size_of(*tensor.type) : 1;
        for (const std::int64_t extent : tensor.shape) bytes *= extent;
        EXPECT_EQ(tensor.bytes.size(), bytes) << header;
      }
      ASSERT_EQ(covered, data) << header;
      ++accepted;
    } catch (const Error& refusal) {
      ASSERT_THAT(refusal.what(), HasSubstr("model.safetensors: "));
    }
  }
  EXPECT_GT(accepted, trials / 50);
  EXPECT_LT(accepted, trials / 2);
}

TEST_F(Checkpoint, OpeningReadsNoTensorData) {
  constexpr std::uint64_t size = std::uint64_t{1} << 30;
  const std::string header =
      safetensors({entry("w", "U8", std::to_string(size), fmt::format("0,{}", size))}, "");
  fs::resize_file(folder.write("model.safetensors", header), header.size() + size);
  const auto resident_pages = [] {
    std::int64_t total = 0;
    std::int64_t resident = 0;
    std::ifstream("/proc/self/statm") >> total >> resident;
    return resident;
  };
  const std::int64_t before = resident_pages();
  const TensorMap tensors = open();
  EXPECT_EQ(tensors.at("w").bytes.size(), size);
  EXPECT_LT(resident_pages() - before, 4096);
}

TEST_F(Checkpoint, TheIndexDecides) {
  folder.write("1.safetensors",
               safetensors({entry("a", "F32", "1", "0,4"), entry("b", "F32", "1", "4,8")}, "new1old2"));
  folder.write("2.safetensors",
               safetensors({entry("a", "F32", "1", "0,4"), entry("b", "F32", "1", "4,8")}, "old1new2"));
  folder.write("consolidated.safetensors", "not read");
  write_index(R"("a":"1.safetensors","b":"2.safetensors")");
  const TensorMap tensors = open();
  EXPECT_EQ(tensors.size(), 2);
  EXPECT_EQ(content_of(tensors.at("a")), "new1");
  EXPECT_EQ(content_of(tensors.at("b")), "new2");
}

TEST_F(Checkpoint, RefusesAnIndexThatTheShardsDoNotMatch) {
  folder.write("1.safetensors", one_tensor("a"));
  write_index(R"("a":"1.safetensors","b":"2.safetensors")");
  EXPECT_THAT(error(),
              AllOf(HasSubstr("2.safetensors: this shard is missing"), HasSubstr("2 shards with 8 bytes"),
                    HasSubstr(fmt::format("has 1 with {} bytes", one_tensor("a").size()))));
  write_index(R"("b":"1.safetensors")");
  EXPECT_THAT(error(), HasSubstr(R"(1.safetensors: tensor "b" is missing)"));
  write_index(R"("a":1)");
  EXPECT_THAT(error(), HasSubstr("must be a file name"));
  write_index("");
  EXPECT_THAT(error(), HasSubstr("\"weight_map\" must be"));
}

TEST_F(Checkpoint, AShardsNameCannotLeaveTheFolder) {
  for (const char* name :
       {"../1.safetensors", "a/../../1.safetensors", "/1.safetensors", "", ".", "a\\u0000b"}) {
    write_index(fmt::format(R"("a":"{}")", name));
    EXPECT_THAT(error(), HasSubstr("not a file inside the model's folder")) << name;
  }
}

TEST_F(Checkpoint, ALoneFileOfAnotherNameLoadsThroughALink) {
  fs::create_symlink(folder.write("blob", one_tensor("a")), folder.path() / "mon modèle.safetensors");
  folder.write("._mon modèle.safetensors", "left by macOS");
  folder.write("training_args.bin", "");
  EXPECT_THAT(open(), ElementsAre(Key("a")));
  folder.write("other.safetensors", one_tensor("b"));
  EXPECT_THAT(error(), HasSubstr("no index to choose by"));
  EXPECT_THAT(open(one_tensor("c")), ElementsAre(Key("c")));
}

TEST_F(Checkpoint, SaysWhichOtherWeightsItFound) {
  EXPECT_THAT(error(), HasSubstr("found no weights"));
  const std::map<std::string, std::string> cases{
      {"pytorch_model.bin", "pickled"},
      {"pytorch_model-00001-of-00002.bin", "pickled"},
      {"tiny.Q4_0.gguf", "GGUF"},
      {"consolidated.safetensors", "Mistral"},
      {"adapter_model.safetensors", "adapter"},
      {"model-00001-of-00002.safetensors", "no model.safetensors.index.json"},
  };
  for (const auto& [name, kind] : cases) {
    const fs::path file = folder.write(name, one_tensor("a"));
    EXPECT_THAT(error(), AllOf(HasSubstr(name), HasSubstr(kind), HasSubstr("supports safetensors")));
    fs::remove(file);
  }
}

}  // namespace
}  // namespace pestle
