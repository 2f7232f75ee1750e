#include "fuzz/targets.h"

#include <algorithm>
#include <stdexcept>

#include "formats/elements.h"
#include "treadle/error.h"
#include "treadle/permissions.h"

namespace treadle::fuzz {

std::span<const Target> targets() {
  static constexpr Target all[] = {{"safetensors", fuzz_safetensors},
                                   {"pickle", fuzz_pickle},
                                   {"npy", fuzz_npy},
                                   {"idx", fuzz_idx},
                                   {"model_bin", fuzz_model_bin},
                                   {"config", fuzz_config},
                                   {"tokenizer", fuzz_tokenizer},
                                   {"chat_template", fuzz_chat_template},
                                   {"request", fuzz_request}};
  return all;
}

const Target* find_target(std::string_view name) {
  const auto found = std::ranges::find(targets(), name, &Target::name);
  return found == targets().end() ? nullptr : &*found;
}

std::string run_target(const Target& target, std::string_view input) {
  set_permissions({.downloads = false, .subprocesses = false});
  try {
    target.run(unbundle(input));
  } catch (const OutOfMemoryError& error) {
    throw std::logic_error(std::string("a small input asks for much memory: ") + error.what());
  } catch (const Error& error) {
    require(*error.what() != '\0', "an error has a message");
    return error.what();
  }
  return "";
}

void require(bool holds, const char* promise) {
  if (!holds) throw std::logic_error(std::string("it isn't true that ") + promise);
}

void read_through(const Tensor& tensor) {
  static std::string copy;
  if (tensor.element_count() > 0) copy.assign(bytes_of(tensor));
}

}  // namespace treadle::fuzz
