#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace treadle {

// How a model is loaded and run.
struct ModelOptions {
  std::string device = "auto";        // or cpu, cuda[:N], hip[:N]
  std::string compute_type = "auto";  // or float32, float16, bfloat16, int16, int8, int4
  int threads = 0;                    // 0 takes every core that the process may use
  std::string
      adapter;  // a LoRA adapter to merge into the weights: a folder, or a Hugging Face name
};

// When beam search ends, as Transformers defines it.
enum class EarlyStopping {
  heuristic,  // when no running beam is likely to beat the finished ones (its `False`)
  eager,      // as soon as `beam_size` hypotheses are finished (its `True`)
  never,      // when no running beam can beat the finished ones (its `"never"`)
};

// An option that is left unset takes its value from the model's generation config.
struct DecodingOptions {
  std::optional<int> beam_size;
  std::optional<int> max_new_tokens;
  std::optional<int> min_new_tokens;
  std::optional<float> temperature;  // 0 is greedy or beam search; above 0 samples
  std::optional<int> top_k;          // 0 keeps every token
  std::optional<float> top_p;
  std::optional<uint64_t> seed;  // unset draws a new one for each input
  std::optional<float> length_penalty;
  std::optional<float> repetition_penalty;
  std::optional<float> frequency_penalty;
  std::optional<int> no_repeat_ngram_size;
  std::optional<EarlyStopping> early_stopping;
  std::optional<std::vector<int32_t>> suppress_tokens;
  std::vector<std::string> stop;  // the output ends just before the first of these
};

// Watches a long call. Both functions are optional, and are called on the caller's thread. An
// exception that they throw ends the call and passes to the caller.
struct Monitor {
  // Polled between steps. Once it returns true, unfinished results end as `cancelled`, and a call
  // whose results have no finish reason throws CancelledError.
  std::function<bool()> cancelled;
  // Counts inputs, or seconds of audio. `total` is 0 while it is unknown.
  std::function<void(double done, double total)> progress;
};

}  // namespace treadle
