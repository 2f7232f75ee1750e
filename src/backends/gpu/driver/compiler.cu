#include "backends/gpu/driver/compiler.cuh"

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <vector>

#include "treadle/error.h"

#ifdef __HIP_PLATFORM_AMD__
#include <hip/hip_version.h>
#include <hip/hiprtc.h>
#define TREADLE_RTC(name) hiprtc##name
#define TREADLE_RTC_PREFIX "hiprtc"
#else
#include <nvrtc.h>
#define TREADLE_RTC(name) nvrtc##name
#define TREADLE_RTC_PREFIX "nvrtc"
#endif

#define TREADLE_RTC_CALL(name, ...) check(TREADLE_RTC(name)(__VA_ARGS__), TREADLE_RTC_PREFIX #name)

namespace treadle::gpu::compiler {
namespace {

using Result = TREADLE_RTC(Result);
using Program = TREADLE_RTC(Program);

constexpr Result success{};

void check(Result result, const char* call) {
  if (result != success)
    throw Error(std::string(call) + " failed: " + TREADLE_RTC(GetErrorString)(result));
}

// One of a program's outputs, through the pair of functions that give it.
std::string output_of(Program program, Result (*get_size)(Program, size_t*),
                      Result (*get)(Program, char*)) {
  size_t size = 0;
  check(get_size(program, &size), "asking " TREADLE_RTC_PREFIX " for its output's size");
  std::string bytes(size, '\0');
  if (size > 0) check(get(program, bytes.data()), "asking " TREADLE_RTC_PREFIX " for its output");
  return bytes;
}

#ifdef __HIP_PLATFORM_AMD__

const std::vector<const char*> fixed_options{"-std=c++20", "-O3", "-ffp-contract=off"};

std::string target_option(const std::string& architecture) {
  return "--gpu-architecture=" + architecture;
}

std::string code_of(Program program) {
  return output_of(program, hiprtcGetCodeSize, hiprtcGetCode);
}

// hiprtcVersion is that of the interface, and stays the same between releases.
std::string release() {
  return " of HIP " + std::to_string(HIP_VERSION);
}

#else

const std::vector<const char*> fixed_options{"--std=c++20", "--fmad=false",
                                             "--device-as-default-execution-space"};

std::string target_option(const std::string& architecture) {
  int count = 0;
  TREADLE_RTC_CALL(GetNumSupportedArchs, &count);
  std::vector<int> known(count);  // in ascending order
  TREADLE_RTC_CALL(GetSupportedArchs, known.data());
  const int wanted = architecture.starts_with("sm_") ? std::atoi(architecture.c_str() + 3) : 0;
  const auto newer = std::ranges::upper_bound(known, wanted);
  if (newer == known.begin())
    throw UnsupportedError("NVRTC can't compile for the architecture " + architecture);
  const int nearest = *(newer - 1);
  return (nearest == wanted ? "--gpu-architecture=sm_" : "--gpu-architecture=compute_") +
         std::to_string(nearest);
}

std::string code_of(Program program) {
  const std::string machine_code = output_of(program, nvrtcGetCUBINSize, nvrtcGetCUBIN);
  return machine_code.empty() ? output_of(program, nvrtcGetPTXSize, nvrtcGetPTX) : machine_code;
}

std::string release() {
  return "";
}

#endif

}  // namespace

std::string identity() {
  int major = 0;
  int minor = 0;
  TREADLE_RTC_CALL(Version, &major, &minor);
  std::string identity =
      TREADLE_RTC_PREFIX " " + std::to_string(major) + "." + std::to_string(minor) + release();
  for (const char* option : fixed_options) identity.append(" ").append(option);
  return identity;
}

std::string compile(std::span<const SourceFile> files, const std::string& architecture) {
  const std::string target = target_option(architecture);
  std::vector<const char*> options = fixed_options;
  options.push_back(target.c_str());
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const SourceFile& header : files.subspan(1)) {
    names.push_back(header.name);
    texts.push_back(header.text);
  }
  Program program = nullptr;
  TREADLE_RTC_CALL(CreateProgram, &program, files[0].text, files[0].name,
                   static_cast<int>(names.size()), texts.data(), names.data());
  const std::unique_ptr<Program, Result (*)(Program*)> owner(&program, TREADLE_RTC(DestroyProgram));
  const Result result =
      TREADLE_RTC(CompileProgram)(program, static_cast<int>(options.size()), options.data());
  if (result != success) {
    std::string log =
        output_of(program, TREADLE_RTC(GetProgramLogSize), TREADLE_RTC(GetProgramLog));
    std::erase(log, '\0');
    throw Error(std::string(TREADLE_RTC_PREFIX " can't compile ") + files[0].name + " for " +
                architecture + ": " + TREADLE_RTC(GetErrorString)(result) + "\n" + log);
  }
  return code_of(program);
}

}  // namespace treadle::gpu::compiler
