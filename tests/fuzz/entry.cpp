// What libFuzzer calls: treadle_fuzz --target=NAME [libFuzzer's options] [FOLDER or FILE...]

#include <cstring>
#include <fstream>
#include <iostream>
#include <optional>

#include "core/platform/files.h"
#include "core/thread_pool.h"
#include "fuzz/mutator.h"
#include "fuzz/targets.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace treadle {
namespace {

const fuzz::Target* target = nullptr;
std::optional<fuzz::Mutator> mutator;

class HeapFile final : public Storage {
 public:
  explicit HeapFile(size_t bytes)
      : Storage(new std::byte[bytes], static_cast<int64_t>(bytes), {}, /*writable=*/false) {}
  ~HeapFile() override { delete[] data(); }
};

// A dictionary's entries that are whole words.
std::vector<std::string> read_words(const std::string& path) {
  std::vector<std::string> words;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.size() < 3 || line.find_first_of("\\ ") != std::string::npos) continue;
    words.push_back(line.substr(1, line.size() - 2));
  }
  return words;
}

}  // namespace

// In place of the library's, since the address sanitizer can't see a read past a mapped file's end.
std::shared_ptr<Storage> platform::map_file(const std::filesystem::path& path) {
  std::error_code error;
  const size_t bytes = std::filesystem::file_size(path, error);
  if (error) fail_on_file(path, "open", error.value());
  auto file = std::make_shared<HeapFile>(bytes);
  std::ifstream(path, std::ios::binary).read(reinterpret_cast<char*>(file->data()), file->bytes());
  return file;
}

}  // namespace treadle

extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  using namespace treadle;
  std::vector<std::string> words;
  for (const std::string argument : std::span(*arguments, *count)) {
    const std::string value = argument.substr(argument.find('=') + 1);
    if (argument.starts_with("--target=")) target = fuzz::find_target(value);
    if (argument.starts_with("-dict=")) words = read_words(value);
  }
  if (target == nullptr) {
    std::cerr << "give --target=NAME, with one of:";
    for (const fuzz::Target& known : fuzz::targets()) std::cerr << ' ' << known.name;
    std::cerr << '\n';
    std::exit(2);
  }
  mutator.emplace(std::move(words), LLVMFuzzerMutate);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const treadle::ThreadLimit one(1);
  treadle::fuzz::run_target(*treadle::target, {reinterpret_cast<const char*>(data), size});
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  using namespace treadle;
  fuzz::Files files = fuzz::unbundle({reinterpret_cast<const char*>(data), size});
  mutator->mutate(files, seed);
  const std::string input = fuzz::bundle(files);
  if (input.empty() || input.size() > max_size) return size;
  std::memcpy(data, input.data(), input.size());
  return input.size();
}
