// NVRTC as the host's compiler. Its machine code is a shared object, after that object's size.

#include "nvrtc.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <string>

#include "emulator.h"

using namespace emulator;
namespace fs = std::filesystem;

struct OpaqueNvrtcProgram {
  std::map<std::string, std::string> files;
  std::string log;
  std::string code;
};

namespace {

constexpr std::array capabilities{75, 80, 86};
constexpr const char* source_name = "main.cu";
constexpr const char* entry_prefix = "emulated_";

struct TemporaryFolder {
  TemporaryFolder() {
    std::string name = fs::temp_directory_path() / "treadle-emulator-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) fault("%s can't be made", name.c_str());
    path = name;
  }
  ~TemporaryFolder() { fs::remove_all(path); }

  fs::path path;
};

std::string contents_of(const fs::path& path) {
  return (std::ostringstream() << std::ifstream(path).rdbuf()).str();
}

void write_file(const fs::path& path, std::string_view contents) {
  fs::create_directories(path.parent_path());
  std::ofstream(path) << contents;
}

// This library, which compiled code links to.
fs::path own_file() {
  Dl_info info{};
  dladdr(&capabilities, &info);
  return info.dli_fname;
}

fs::path own_headers() {
  return own_file().parent_path().parent_path();
}

// The program, and a function that describes each of its kernels.
std::string source_with_entries(const OpaqueNvrtcProgram& program) {
  std::string source = std::string("#include \"") + source_name + "\"\n";
  source += "using namespace treadle::gpu;\n#pragma GCC visibility push(default)\n";
  for (const auto& [file, text] : program.files) {
    for (size_t at = 0; (at = text.find("extern \"C\" __global__", at)) != std::string::npos;) {
      at = text.rfind('(', text.find('{', at));
      const size_t start = text.find_last_of(" \n", at) + 1;
      const std::string name = text.substr(start, at - start);
      source += "extern \"C\" const void* " + (entry_prefix + name) + "() { return entry_point(" +
                name + ", \"" + name + "\"); }\n";
    }
  }
  return source;
}

// Compiles FOLDER/entries.cu to FOLDER/code.so, and writes FOLDER/log.
bool run_compiler(const fs::path& folder) {
  std::vector<std::string> words{TREADLE_COMPILER};
  std::istringstream flags(TREADLE_KERNEL_FLAGS);
  for (std::string flag; flags >> flag;) words.push_back(flag);
  words.insert(words.end(), {"-std=c++20",
                             "-ffp-contract=off",
                             "-fvisibility=hidden",
                             "-fPIC",
                             "-shared",
                             "-pipe",
                             "-nostdinc++",
                             "-nostdlib",
                             "-D__CUDACC_RTC__",
                             "-D",
                             card().macro,
                             "-DTREADLE_GPU_PLATFORM=\"platform.h\"",
                             "-I",
                             own_headers(),
                             "-include",
                             "platform.h",
                             "-I",
                             folder,
                             "-o",
                             folder / "code.so",
                             "-xc++",
                             folder / "entries.cu",
                             "-xnone",
                             "-Wl,--no-as-needed",
                             own_file()});
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  std::vector<char*> variables;  // without the sanitizer, which would slow the compiler
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (!std::string_view(*variable).starts_with("LD_PRELOAD=")) variables.push_back(*variable);
  }
  variables.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const fs::path log = folder / "log";
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  pid_t child = 0;
  int status = 1;
  if (posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), variables.data()) == 0)
    TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
  posix_spawn_file_actions_destroy(&actions);
  return status == 0;
}

nvrtcResult give_size(const std::string& output, size_t* size) {
  *size = output.size();
  return NVRTC_SUCCESS;
}

nvrtcResult give(const std::string& output, char* to) {
  std::ranges::copy(output, to);
  return NVRTC_SUCCESS;
}

}  // namespace

const char* nvrtcGetErrorString(nvrtcResult /*result*/) {
  return "NVRTC_ERROR_COMPILATION";
}

// Code is cached by this, so it covers all that goes into the code beside the program.
nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = 0;
  *minor = std::hash<std::string>()(contents_of(own_headers() / "platform.h") +
                                    contents_of(own_headers() / "kernel_calls.h") + card().macro +
                                    TREADLE_COMPILER TREADLE_KERNEL_FLAGS) %
           INT32_MAX;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetNumSupportedArchs(int* count) {
  *count = capabilities.size();
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetSupportedArchs(int* known) {
  std::ranges::copy(capabilities, known);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* /*name*/,
                               int header_count, const char* const* headers,
                               const char* const* header_names) {
  *program = new OpaqueNvrtcProgram{{{source_name, source}}};
  for (int i = 0; i < header_count; ++i) (*program)->files[header_names[i]] = headers[i];
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete *program;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int /*count*/,
                                const char* const* /*options*/) {
  const TemporaryFolder folder;
  const char* kept = std::getenv("TREADLE_EMULATOR_SOURCES");
  const std::string hash = std::to_string(std::hash<std::string>()(program->files[source_name]));
  for (const auto& [name, text] : program->files) {
    write_file(folder.path / name, text);
    if (kept != nullptr) write_file(fs::path(kept) / hash / name, text);
  }
  write_file(folder.path / "entries.cu", source_with_entries(*program));
  const bool compiled = run_compiler(folder.path);
  program->log = contents_of(folder.path / "log");
  if (!compiled) return NVRTC_ERROR_COMPILATION;
  const std::string object = contents_of(folder.path / "code.so");
  program->code = std::to_string(object.size()) + object;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) {
  return give_size(program->log, size);
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) {
  return give(program->log, log);
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  return give_size(program->code, size);
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* code) {
  return give(program->code, code);
}

cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* code, void* /*jit_options*/,
                                void** /*jit_values*/, unsigned /*jit_count*/, void* /*options*/,
                                void** /*values*/, unsigned /*count*/) {
  char* object = nullptr;
  const size_t size = std::strtoull(static_cast<const char*>(code), &object, 10);
  const TemporaryFolder folder;
  write_file(folder.path / "code.so", {object, size});
  *library = static_cast<cudaLibrary_t>(dlopen((folder.path / "code.so").c_str(), RTLD_NOW));
  return *library != nullptr ? cudaSuccess : failure(cudaErrorInvalidKernelImage);
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t library, const char* name) {
  void* entry = dlsym(library, (std::string(entry_prefix) + name).c_str());
  if (entry == nullptr) return failure(cudaErrorSymbolNotFound);
  *kernel = static_cast<cudaKernel_t>(reinterpret_cast<const void* (*)()>(entry)());
  return cudaSuccess;
}
