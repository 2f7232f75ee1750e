#include "decoding_fields.h"

#include <charconv>
#include <climits>

#include "tasks/stop_strings.h"

namespace treadle::server {
namespace {

std::map<int32_t, float> read_biases(const Json& field, int64_t vocabulary_size) {
  std::map<int32_t, float> biases;
  field.for_each_member([&](const std::string& key, const Json& value) {
    int32_t token = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), token);
    if (error != std::errc() || end != key.data() + key.size() || token < 0 ||
        token >= vocabulary_size) {
      reject("logit_bias", "the keys of logit_bias are token ids below {}, and {} is none",
             vocabulary_size, shown(key));
    }
    const auto bias = value.as<float>();
    if (bias < -100 || bias > 100) {
      reject("logit_bias", "a logit_bias must be from -100 to 100, not {}", bias);
    }
    biases[token] = bias;
    if (biases.size() > Limits::biases) {
      reject("logit_bias", "logit_bias has more than {} tokens", Limits::biases);
    }
  });
  return biases;
}

}  // namespace

DecodingOptions read_decoding(Body& body, const ServedModel& model, const Limits& limits) {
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
  options.top_k = body.within("top_k", -1, INT_MAX);
  // Some clients write these for "the likeliest alone" and for "all".
  if (options.top_k == -1) options.top_k = 0;
  if (options.top_p == 0) {
    options.top_p.reset();
    options.temperature = 0;
  }
  if (options.beam_size > 1 && options.temperature > 0) {
    reject("beam_size", "beam_size must be 1 when sampling at a temperature above 0");
  }
  if (const auto seed = body.get<int64_t>("seed")) options.seed = static_cast<uint64_t>(*seed);
  options.repetition_penalty = body.within("repetition_penalty", 1e-6F, 1e6F);
  options.frequency_penalty = body.within("frequency_penalty", -2.0F, 2.0F);
  options.presence_penalty = body.within("presence_penalty", -2.0F, 2.0F);
  options.logit_bias = body.with(
      "logit_bias", [&](const Json& field) { return read_biases(field, model.vocabulary_size); });
  options.stop = body.texts("stop", 0, Limits::stops);
  for (const std::string& stop : options.stop) {
    if (!stop.empty() && stop.size() <= StopStrings::max_bytes) continue;
    reject("stop", "a stop string must have 1 to {} bytes, not {}", StopStrings::max_bytes,
           stop.size());
  }
  body.ignore({"user"});
  return options;
}

}  // namespace treadle::server
