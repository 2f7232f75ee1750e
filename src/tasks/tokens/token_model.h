#pragma once

// The tasks of this folder take and give tokens, by CTranslate2's conventions. Any number of
// threads may run them on one model. Their results are on the model's device.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "decoding/scheduler.h"
#include "models/ctranslate2/loading.h"

namespace treadle::tokens {

using ctranslate2::Kind;
using ctranslate2::Vocabulary;

using Tokens = std::vector<std::string>;
using Ids = std::vector<int32_t>;
using Sequence = std::variant<Ids, Tokens>;

struct LoadSettings {
  Device device;
  std::string compute_type = "default";  // one of CTranslate2's names, or int4
  int threads = 0;
};

// Throws an ArgumentError that lists the names.
void check_compute_type(const std::string& name);

// A CTranslate2 model, loaded. Work outside the scheduler runs under a ThreadLimit of `threads`.
struct TokenModel {
  // A model of another kind is an UnsupportedError.
  TokenModel(const ctranslate2::Files& files, Kind kind, const LoadSettings& settings);

  const Model& model() const { return loaded.model; }
  const Vocabulary& vocabulary() const { return stored.vocabulary; }
  // Throws a CancelledError, if the monitor says so, in place of partial outcomes.
  std::vector<Outcome> run(std::vector<Request> requests, const Monitor& monitor);

  int threads;
  ctranslate2::StoredModel stored;
  WeightType weight_type;
  ctranslate2::LoadedModel loaded;
  Scheduler scheduler;
};

// The parts that aren't empty.
Tokens split_at(std::string_view text, std::string_view separator);

// A token that the vocabulary lacks becomes the unknown token.
Ids ids_of(const Vocabulary& vocabulary, std::span<const std::string> tokens);
Ids as_ids(const Vocabulary& vocabulary, const Sequence& sequence);
Tokens tokens_of(const Vocabulary& vocabulary, std::span<const int32_t> ids);

}  // namespace treadle::tokens
