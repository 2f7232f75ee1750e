#include "formats/ctranslate2/files.h"

#include <algorithm>
#include <array>

#include "core/platform/files.h"
#include "formats/elements.h"
#include "formats/json_size.h"
#include "formats/model_folder.h"

namespace treadle::ctranslate2 {
namespace {

namespace fs = std::filesystem;

class HeldBytes final : public Storage {
 public:
  explicit HeldBytes(std::string bytes)
      : Storage(nullptr, std::ssize(bytes), {}, /*writable=*/false), held_(std::move(bytes)) {
    point_to(reinterpret_cast<std::byte*>(held_.data()));
  }

 private:
  std::string held_;
};

// A link that leads nowhere counts, so that the error names it.
bool is_listed(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

}  // namespace

bool is_model_folder(const fs::path& folder) {
  constexpr std::array others{safetensors_files.whole, safetensors_files.index, pytorch_files.whole,
                              pytorch_files.index};
  return is_listed(folder / ctranslate2_weights_file) &&
         std::ranges::none_of(others, [&](const char* name) { return is_listed(folder / name); });
}

Files Files::in_folder(fs::path folder) {
  Files files;
  files.folder_ = std::move(folder);
  return files;
}

Files Files::in_memory(std::string name, std::map<std::string, std::string> contents) {
  Files files = in_folder(std::move(name));
  files.mapped_ = false;
  for (auto& [file, bytes] : contents) {
    files.contents_[file] = std::make_shared<HeldBytes>(std::move(bytes));
  }
  return files;
}

std::shared_ptr<Storage> Files::open(const std::string& name) const {
  if (mapped_) return is_listed(folder_ / name) ? platform::map_file(folder_ / name) : nullptr;
  const auto found = contents_.find(name);
  return found == contents_.end() ? nullptr : found->second;
}

std::shared_ptr<Storage> Files::open_text(const std::string& name) const {
  std::shared_ptr<Storage> file = open(name);
  if (file) check_text_file_size(file->bytes(), origin(name));
  return file;
}

Json Files::json(const std::string& name) const {
  const std::shared_ptr<Storage> file = open(name);
  return file ? parse_json_file(bytes_of(*file), origin(name)) : Json();
}

}  // namespace treadle::ctranslate2
