// compile_cuda ARCHITECTURE FOLDER...
// compile_hip ARCHITECTURE FOLDER...
//
// Has the real NVRTC or hipRTC compile each folder's main.cu, with the other files as its headers,
// and writes the result beside the folder, as FOLDER.ARCHITECTURE. It needs no GPU.

#include <filesystem>
#include <fstream>
#include <iostream>
#include <iterator>
#include <map>
#include <vector>

#include "backends/gpu/driver/compiler.cuh"

namespace {

namespace fs = std::filesystem;

void compile(const fs::path& folder, const std::string& architecture) {
  std::map<std::string, std::string> texts;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (!entry.is_regular_file()) continue;
    std::ifstream file(entry.path());
    texts[entry.path().lexically_relative(folder)].assign(std::istreambuf_iterator<char>(file), {});
  }
  std::vector<treadle::gpu::SourceFile> files{{"main.cu", texts.at("main.cu").c_str()}};
  for (const auto& [name, text] : texts) {
    if (name != "main.cu") files.push_back({name.c_str(), text.c_str()});
  }
  const std::string binary = treadle::gpu::compiler::compile(files, architecture);
  std::ofstream(folder.string() + "." + architecture, std::ios::binary) << binary;
}

}  // namespace

int main(int count, char** arguments) {
  try {
    for (int index = 2; index < count; ++index) compile(arguments[index], arguments[1]);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
  return 0;
}
