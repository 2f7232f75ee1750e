#include "formats/checkpoint.h"

#include <fmt/core.h>

#include <cstring>

#include "formats/safetensors.h"
#include "support/errors.h"
#include "support/scratch.h"

namespace treadle {
namespace {

using namespace std::string_literals;

std::string file_of(const std::string& header, const std::string& data, uint64_t length) {
  std::string bytes;
  for (int shift = 0; shift < 64; shift += 8) bytes += static_cast<char>(length >> shift);
  return bytes + header + data;
}

std::string file_of(const std::string& entries, const std::string& data) {
  return file_of("{" + entries + "}", data, entries.size() + 2);
}

std::string entry(const std::string& name, const std::string& dtype, const std::string& shape,
                  const std::string& offsets) {
  return fmt::format(R"("{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{}]}})", name, dtype,
                     shape, offsets);
}

std::string bytes_of(const Tensor& tensor) {
  return {tensor.data<char>(),
          tensor.data<char>() + tensor.element_count() * size_of(tensor.dtype())};
}

class CheckpointTest : public ::testing::Test {
 protected:
  Checkpoint open() const { return open_checkpoint(folder.path()); }

  Checkpoint open(const std::string& bytes) const {
    folder.write("model.safetensors", bytes);
    return open();
  }

  Checkpoint open_index(const std::string& weight_map) const {
    folder.write("one.safetensors", file_of(entry("a", "U8", "2", "0,2"), "aa"));
    folder.write("two.safetensors", file_of(entry("b", "U8", "3", "0,3"), "bbb"));
    folder.write("model.safetensors.index.json", R"({"weight_map":{)" + weight_map + "}}");
    return open();
  }

  testing::ScratchFolder folder;
};

TEST_F(CheckpointTest, ViewsEachTensorInItsStoredType) {
  const Checkpoint checkpoint = open(
      file_of(R"("__metadata__":{"format":"pt"},)" + entry("half", "F16", "1,2", "4,8") + "," +
                  entry("scalar", "F32", "", "0,4") + "," + entry("brain", "BF16", "1", "8,10") +
                  "," + entry("empty", "I64", "0,5", "4,4"),
              "\0\0\xC0\x3F"s + "halfbr"));
  ASSERT_EQ(checkpoint.tensors.size(), 4U);
  float scalar = 0;
  std::memcpy(&scalar, checkpoint.tensors.at("scalar").data(), sizeof scalar);
  EXPECT_EQ(scalar, 1.5F);
  EXPECT_EQ(checkpoint.tensors.at("half").dtype(), DType::float16);
  EXPECT_EQ(to_string(checkpoint.tensors.at("half").shape()), "[1, 2]");
  EXPECT_EQ(bytes_of(checkpoint.tensors.at("half")), "half");
  EXPECT_EQ(checkpoint.tensors.at("brain").dtype(), DType::bfloat16);
  EXPECT_EQ(bytes_of(checkpoint.tensors.at("brain")), "br");
  EXPECT_EQ(checkpoint.tensors.at("empty").element_count(), 0);
}

TEST_F(CheckpointTest, CallsAFileCutAtAnyByteIncomplete) {
  const std::string whole = file_of(entry("weight", "F32", "2", "0,8"), "12345678");
  for (size_t length = 0; length < whole.size(); ++length) {
    EXPECT_ERROR(open(whole.substr(0, length)), FormatError, "the download may be incomplete");
  }
  EXPECT_ERROR(
      open(whole.substr(0, whole.size() - 1)), FormatError,
      fmt::format("model.safetensors: tensor \"weight\" needs bytes up to {}", whole.size()));
}

TEST_F(CheckpointTest, RefusesEveryInconsistentHeader) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {entry("a", "F32", "3", "0,8"), "has 8 bytes, but float32 of shape [3] takes 12"},
      {entry("a", "F32", "-1,-2", "0,8"), "impossible shape"},
      {entry("a", "F32", "4294967296,4294967296", "0,0"), "impossible shape"},
      {entry("a", "F32", "1,1,1,1,1,1,1,1,1,1,1", "0,4"), "at most 10 axes"},
      {entry("a", "F32", "1.5", "0,4"), "integer"},
      {entry("a", "F32", "1", "-4,0"), "data_offsets"},
      {entry("a", "F32", "1", "4,0"), "data_offsets"},
      {entry("a", "F32", "1", "4"), "data_offsets"},
      {entry("a", "F32", "1", "0,18446744073709551615"), "integer"},
      {entry("a", "U8", "4", "9000000000000000000,9000000000000000004"), "needs bytes up to"},
      {entry("a", "F32", "1", "0,4") + "," + entry("b", "F32", "1", "0,4"), "overlap"},
      {entry("a", "F32", "1", "3,7") + "," + entry("b", "F32", "1", "0,4"), "overlap"},
      {R"("a":{"shape":[]})", "\"dtype\" is missing"},
      {R"("a":7)", "must be an object"},
      {R"("a":)", "not valid JSON"}};
  for (const auto& fault : cases) {
    EXPECT_ERROR(open(file_of(fault.first, "12345678")), FormatError, fault.second);
  }
  EXPECT_ERROR(open(file_of("{}", "", max_safetensors_header_bytes + 1)), FormatError, "limit");
  EXPECT_ERROR(open(file_of("{}", "", ~uint64_t{0})), FormatError, "limit");
  EXPECT_ERROR(open(file_of(entry("a", "F8_E4M3", "1", "0,1"), "1")), UnsupportedError, "F8_E4M3");
}

TEST_F(CheckpointTest, SaysWhatAForeignFileIs) {
  EXPECT_ERROR(open("version https://git-lfs.github.com/spec/v1\n"), FormatError, "git lfs pull");
  EXPECT_ERROR(open("PK\x03\x04 and the archive"), FormatError, "zip archive");
  EXPECT_ERROR(open("GGUF and the model"), FormatError, "GGUF");
  EXPECT_ERROR(open("<!doctype html>"), FormatError, "web page");
  EXPECT_ERROR(open("some other content"), FormatError, "not a safetensors file");
}

TEST_F(CheckpointTest, TakesAHeaderWhoseLengthLooksLikeAPickle) {
  std::string header = "{" + entry("a", "U8", "1", "0,1") + "}";
  header.resize(0x0280, ' ');
  EXPECT_EQ(bytes_of(open(file_of(header, "x", header.size())).tensors.at("a")), "x");
}

TEST_F(CheckpointTest, SaysWhyAFolderHasNoWeights) {
  EXPECT_ERROR(open(), NotFoundError, "neither model.safetensors nor");
  folder.write("tf_model.h5", "");
  EXPECT_ERROR(open(), UnsupportedError, "in tf_model.h5, which Treadle doesn't read");
  std::filesystem::create_symlink("../../blobs/0", folder.path() / "model.safetensors");
  EXPECT_ERROR(open(), NotFoundError, "a link to ../../blobs/0, which is missing");
}

TEST_F(CheckpointTest, JoinsShards) {
  const Checkpoint checkpoint = open_index(R"("a":"one.safetensors","b":"two.safetensors")");
  EXPECT_EQ(bytes_of(checkpoint.tensors.at("a")), "aa");
  EXPECT_EQ(bytes_of(checkpoint.tensors.at("b")), "bbb");
}

TEST_F(CheckpointTest, RefusesAnIndexThatDisagreesWithItsShards) {
  EXPECT_ERROR(open_index(R"("a":"three.safetensors")"), NotFoundError, "\"three.safetensors\"");
  EXPECT_ERROR(open_index(R"("b":"one.safetensors")"), FormatError, "no tensor \"b\"");
  EXPECT_ERROR(open_index(""), FormatError, "names no tensors");
}

TEST_F(CheckpointTest, KeepsShardNamesInsideTheFolder) {
  const std::string absolute = (folder.path() / "one.safetensors").string();
  for (const std::string& name : {absolute, "../one"s, "x/../../one"s, ".."s, ""s, "--help"s, "*"s,
                                  R"(one.safetensors\u0000x)"s, R"(..\\one)"s}) {
    EXPECT_ERROR(open_index(R"("a":")" + name + '"'), FormatError, "in the model's folder");
  }
}

}  // namespace
}  // namespace treadle
