#include "decoding_fields.h"

#include <charconv>

namespace treadle::server {
namespace {

std::map<int32_t, float> read_biases(const Json& field) {
  std::map<int32_t, float> biases;
  field.for_each_member([&](const std::string& key, const Json& value) {
    int32_t token = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), token);
    if (error != std::errc() || end != key.data() + key.size()) {
      reject("logit_bias", "the keys of logit_bias are token ids, and {} is none", shown(key));
    }
    biases[token] = value.as<float>();
    if (biases.size() > Limits::biases) {
      reject("logit_bias", "logit_bias has more than {} tokens", Limits::biases);
    }
  });
  return biases;
}

}  // namespace

DecodingOptions read_decoding(Body& body, const Limits& limits) {
  DecodingOptions options;
  options.beam_size = body.within("beam_size", 1, Limits::beams);
  options.max_new_tokens = body.within("max_tokens", 0, limits.tokens);
  if (const auto newer = body.within("max_completion_tokens", 0, limits.tokens)) {
    options.max_new_tokens = newer;
  }
  options.min_new_tokens =
      body.within("min_tokens", 0, options.max_new_tokens.value_or(limits.tokens));
  options.temperature = body.within("temperature", 0.0F, 2.0F);
  options.top_p = body.within("top_p", 0.0F, 1.0F);
  options.top_k = body.get<int32_t>("top_k");
  // Some clients write these for "the likeliest alone" and for "all".
  if (options.top_k == -1) options.top_k = 0;
  if (options.top_p == 0) {
    options.top_p.reset();
    options.temperature = 0;
  }
  if (const auto seed = body.get<int64_t>("seed")) options.seed = static_cast<uint64_t>(*seed);
  options.repetition_penalty = body.get<float>("repetition_penalty");
  options.frequency_penalty = body.within("frequency_penalty", -2.0F, 2.0F);
  options.presence_penalty = body.within("presence_penalty", -2.0F, 2.0F);
  options.logit_bias = body.with("logit_bias", read_biases);
  options.stop = body.texts("stop", 0, Limits::stops);
  body.ignore({"user"});
  return options;
}

}  // namespace treadle::server
