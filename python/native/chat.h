#pragma once

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "treadle/chat.h"

namespace treadle::python {

// What `native_chat` in treadle/_chat.py returns: each message's role and content, and then the
// fields of ChatOptions.
using NativeChat =
    std::tuple<std::vector<std::pair<std::string, std::string>>, bool, std::string, std::string>;

inline std::vector<Message> messages_of(const NativeChat& chat) {
  std::vector<Message> messages;
  for (const auto& [role, content] : std::get<0>(chat)) messages.push_back({role, content});
  return messages;
}

inline ChatOptions chat_options_of(const NativeChat& chat) {
  return {.add_generation_prompt = std::get<1>(chat),
          .chat_template = std::get<2>(chat),
          .variables = std::get<3>(chat)};
}

}  // namespace treadle::python
