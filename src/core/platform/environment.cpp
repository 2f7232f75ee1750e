#include "core/platform/environment.h"

#include <dlfcn.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <sstream>
#include <vector>

namespace treadle::platform {
namespace {

namespace fs = std::filesystem;

// The executable or shared library that this file was linked into.
fs::path own_binary() {
  static const char anchor = 0;
  Dl_info info{};
  return dladdr(&anchor, &info) != 0 && info.dli_fname != nullptr ? info.dli_fname : "";
}

// The folders of the running executable and of that binary, where known.
std::vector<fs::path> own_folders() {
  std::error_code ignored;
  std::vector<fs::path> folders{fs::read_symlink("/proc/self/exe", ignored).parent_path(),
                                own_binary().parent_path()};
  // Either is empty or relative if it is unknown, and must not stand for the working folder.
  std::erase_if(folders, [](const fs::path& folder) { return !folder.is_absolute(); });
  return folders;
}

// Where the dynamic loader looks on that binary's behalf: its run path, and the system's folders.
std::vector<fs::path> loader_folders() {
  std::vector<fs::path> folders;
#ifdef __GLIBC__
  static const char anchor = 0;
  Dl_info ignored{};
  void* binary = nullptr;
  Dl_serinfo sizes{};
  if (dladdr1(&anchor, &ignored, &binary, RTLD_DL_LINKMAP) == 0 ||
      dlinfo(binary, RTLD_DI_SERINFOSIZE, &sizes) != 0) {
    return folders;
  }
  std::vector<Dl_serinfo> list(sizes.dls_size / sizeof(Dl_serinfo) + 1, sizes);
  if (dlinfo(binary, RTLD_DI_SERINFO, list.data()) != 0) return folders;
  const Dl_serpath* entries = list.front().dls_serpath;
  for (unsigned index = 0; index < sizes.dls_cnt; ++index) {
    if (entries[index].dls_name[0] == '/') folders.emplace_back(entries[index].dls_name);
  }
#endif
  return folders;
}

std::vector<fs::path> program_folders() {
  std::vector<fs::path> folders = own_folders();
  for (fs::path folder = own_binary().parent_path(); folder.is_absolute() && folder.has_filename();
       folder = folder.parent_path()) {
    if (folder.filename() == "lib" || folder.filename() == "lib64") {
      folders.push_back(folder.parent_path() / "bin");
      break;
    }
  }
  std::istringstream path(environment_variable("PATH").value_or(""));
  for (std::string folder; std::getline(path, folder, ':');) {
    if (!folder.empty()) folders.emplace_back(folder);
  }
  return folders;
}

}  // namespace

std::optional<std::string> environment_variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

bool environment_flag(const char* name) {
  std::string value = environment_variable(name).value_or("");
  for (char& letter : value) letter = std::tolower(static_cast<unsigned char>(letter));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

fs::path home_folder() {
  if (const auto home = environment_variable("HOME")) return *home;
  passwd account{};
  passwd* found = nullptr;
  std::array<char, 4096> buffer{};
  getpwuid_r(getuid(), &account, buffer.data(), buffer.size(), &found);
  return found != nullptr ? found->pw_dir : "";
}

std::optional<fs::path> find_program(std::string_view name) {
  for (const fs::path& folder : program_folders()) {
    const fs::path program = folder / name;
    std::error_code ignored;
    if (fs::is_regular_file(program, ignored) && access(program.c_str(), X_OK) == 0) return program;
  }
  return std::nullopt;
}

std::vector<fs::path> library_folders() {
  std::vector<fs::path> folders;
  for (const auto& own : own_folders()) {
    folders.insert(folders.end(), {own, own.parent_path() / "lib"});
  }
  std::ranges::copy(loader_folders(), std::back_inserter(folders));
  return folders;
}

}  // namespace treadle::platform
