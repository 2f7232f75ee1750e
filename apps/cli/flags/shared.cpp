#include "flags/shared.h"

#include <fmt/core.h>

#include "flags/values.h"

namespace treadle::cli {

Flag device_flag(ModelOptions& options) {
  return {"--device", "DEVICE", "auto (default; the CPU for now), cpu, cuda[:N] or hip[:N]",
          into(options.device, read_device)};
}

Flag threads_flag(ModelOptions& options) {
  return {"--threads", "N", "Default: every core that the process may use",
          into(options.threads, integer_from(0))};
}

Flag tokenizer_flag(ModelOptions& options) {
  return {"--tokenizer", "TOKENIZER",
          "For a model with none: a folder, a NAME or a SentencePiece file",
          into(options.tokenizer, read_name)};
}

Flags weight_flags(ModelOptions& options) {
  return {
      {"--adapter", "ADAPTER", "A LoRA adapter in PEFT's format: a folder, or a NAME",
       into(options.adapter, read_name)},
      {"--compute-type", "TYPE", "auto (default), float32, float16, bfloat16, int16, int8 or int4",
       into(options.compute_type, read_compute_type)},
      threads_flag(options),
  };
}

Section model_section(Arguments& arguments, const char* default_model) {
  Flag model{"-m,--model", "MODEL", model_description, into(arguments.model, read_name)};
  if (default_model == nullptr) {
    model.traits = Flag::required;
  } else {
    model.description += fmt::format("\nDefault: {}", default_model);
  }
  const auto store_trace = [&arguments](const std::string& text) {
    arguments.trace = read_name(text);
    arguments.profile = true;
  };
  const Flags profiling{
      switch_flag("--profile", "Print the time of each op, and write treadle-trace.json",
                  arguments.profile),
      {"--trace", "FILE", "Like --profile, with this name for the trace", store_trace},
  };
  ModelOptions& options = arguments.model_options;
  const Flags first{model, device_flag(options), tokenizer_flag(options)};
  return {"Model", joined(joined(first, weight_flags(options)), profiling)};
}

Section decoding_section(DecodingOptions& options, const Flags& more) {
  const auto add_sequence = [&sequences = options.suppress_sequences](const std::string& text) {
    if (!sequences) sequences.emplace();
    sequences->push_back(read_token_ids(read_name(text)));
  };
  const Flags flags{
      {"--beam-size", "N", "Hypotheses that beam search keeps; 1 is greedy",
       into(options.beam_size, integer_from(1))},
      {"--max-new-tokens", "N", "Cut each output at this length",
       into(options.max_new_tokens, integer_from(0))},
      {"--min-new-tokens", "N", "End no output before this length",
       into(options.min_new_tokens, integer_from(0))},
      {"--temperature", "T", "0 is greedy or beam search; above 0 samples",
       into(options.temperature, read_non_negative)},
      {"--top-k", "N", "Sample from the N likeliest tokens; 0 is all",
       into(options.top_k, integer_from(0))},
      {"--top-p", "P", "Sample from the fewest tokens that hold this probability",
       into(options.top_p, read_probability)},
      {"--seed", "S", "Make sampling repeatable", into(options.seed, read_seed)},
      {"--length-penalty", "X", "Above 0, beam search favours longer outputs",
       into(options.length_penalty, read_number)},
      {"--repetition-penalty", "X", "Above 1, tokens that have appeared are less likely",
       into(options.repetition_penalty, read_positive)},
      {"--frequency-penalty", "X", "Taken off a logit for each time its token was output",
       into(options.frequency_penalty, read_number)},
      {"--presence-penalty", "X", "Taken off a logit once its token was output",
       into(options.presence_penalty, read_number)},
      {"--no-repeat-ngram-size", "N", "Let no run of N tokens appear twice",
       into(options.no_repeat_ngram_size, integer_from(0))},
      {"--early-stopping", "WHEN", "When beam search ends: true, false or never",
       into(options.early_stopping, read_early_stopping)},
      {"--suppress-tokens", "ID,...", "Never generate these token ids",
       into(options.suppress_tokens, read_token_ids)},
      {"--suppress-sequence", "ID,...", "Never generate this run of ids; may be repeated",
       add_sequence},
      {"--patience", "X", "Beam search ends once X beams' worth are finished",
       into(options.patience, read_positive)},
      {"--policy", "NAME", "Search as transformers or as ctranslate2 does",
       into(options.policy, read_policy)},
  };
  return {"Decoding (defaults come from the model)", joined(flags, more)};
}

Section speed_section(ModelOptions& options, bool& prompt_lookup, const Flags& more) {
  const Flags flags{
      {"--draft-model", "MODEL", "A smaller model that guesses tokens ahead",
       into(options.draft_model, read_name)},
      switch_flag("--prompt-lookup", "Guess tokens ahead from the text so far", prompt_lookup),
      switch_flag("--tensor-parallel", "Share each layer out among the processes of mpirun",
                  options.tensor_parallel),
  };
  return {"Speed (none changes the output)", joined(flags, more)};
}

}  // namespace treadle::cli
