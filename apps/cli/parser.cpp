// The commands and their flags. CLI11 is slow to compile, so no other file includes it.

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>

#include "commands.h"
#include "console.h"
#include "core/errors.h"
#include "help.h"
#include "tokenized.h"
#include "treadle/info.h"
#include "values.h"

namespace treadle::cli {
namespace {

using Store = std::function<void(const std::string& text)>;

template <class Field, class Read>
Store into(Field& field, Read read) {
  return [&field, read](const std::string& text) { field = read(text); };
}

// The flags under one heading of a command's help.
struct Section {
  CLI::App& command;
  std::string heading = "Options";

  // A flag that is repeated stores each of its values in turn. A name without dashes is positional.
  CLI::Option* value(const std::string& name, const char* placeholder, const char* description,
                     const Store& store) const {
    const auto store_each = [name, store](const CLI::results_t& texts) {
      try {
        std::ranges::for_each(texts, store);
      } catch (const ArgumentError& error) {
        fail<ArgumentError>("{}: {}", name.substr(name.find(',') + 1), error.what());
      }
      return true;
    };
    return command.add_option(name, store_each, description)
        ->option_text(placeholder)
        ->type_name("value")
        ->group(heading)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  }

  CLI::Option* flag(const std::string& name, const char* description, bool& field,
                    bool setting = true) const {
    return command.add_flag_callback(
                      name, [&field, setting] { field = setting; }, description)
        ->group(heading);
  }
};

void add_input(const Section& main, Arguments& arguments) {
  main.value("FILE", " ", "Text in UTF-8 or UTF-16; stdin if absent",
             into(arguments.input, read_name));
}

void add_device(const Section& section, ModelOptions& options) {
  section.value("--device", "DEVICE", "auto (default; the CPU for now), cpu, cuda[:N] or hip[:N]",
                into(options.device, read_device));
}

void add_threads(const Section& section, ModelOptions& options) {
  section.value("--threads", "N", "Default: every core that the process may use",
                into(options.threads, integer_from(0)));
}

void add_computing(const Section& section, ModelOptions& options) {
  section.value("--adapter", "ADAPTER", "A LoRA adapter in PEFT's format: a folder, or a NAME",
                into(options.adapter, read_name));
  section.value("--tokenizer", "TOKENIZER",
                "For a model with none: a folder, a NAME or a SentencePiece file",
                into(options.tokenizer, read_name));
  section.value("--compute-type", "TYPE",
                "auto (default), float32, float16, bfloat16, int16, int8 or int4",
                into(options.compute_type, read_compute_type));
  add_threads(section, options);
}

CLI::Option* add_model(CLI::App& command, Arguments& arguments, const std::string& note = "") {
  const Section section{command, "Model"};
  const std::string description = "A folder, or a Hugging Face NAME[@REVISION]" + note;
  CLI::Option* model =
      section.value("-m,--model", "MODEL", description.c_str(), into(arguments.model, read_name));
  ModelOptions& options = arguments.model_options;
  add_device(section, options);
  add_computing(section, options);
  section.flag("--profile", "Print the time of each op, and write treadle-trace.json",
               arguments.profile);
  section.value("--trace", "FILE", "Like --profile, with this name for the trace",
                [&arguments](const std::string& text) {
                  arguments.trace = read_name(text);
                  arguments.profile = true;
                });
  return model;
}

Section add_decoding(CLI::App& command, DecodingOptions& options) {
  Section section{command, "Decoding (defaults come from the model)"};
  section.value("--beam-size", "N", "Hypotheses that beam search keeps; 1 is greedy",
                into(options.beam_size, integer_from(1)));
  section.value("--max-new-tokens", "N", "Cut each output at this length",
                into(options.max_new_tokens, integer_from(0)));
  section.value("--min-new-tokens", "N", "End no output before this length",
                into(options.min_new_tokens, integer_from(0)));
  section.value("--temperature", "T", "0 is greedy or beam search; above 0 samples",
                into(options.temperature, read_non_negative));
  section.value("--top-k", "N", "Sample from the N likeliest tokens; 0 is all",
                into(options.top_k, integer_from(0)));
  section.value("--top-p", "P", "Sample from the fewest tokens that hold this probability",
                into(options.top_p, read_probability));
  section.value("--seed", "S", "Make sampling repeatable", into(options.seed, read_seed));
  section.value("--length-penalty", "X", "Above 0, beam search favours longer outputs",
                into(options.length_penalty, read_number));
  section.value("--repetition-penalty", "X", "Above 1, tokens that have appeared are less likely",
                into(options.repetition_penalty, read_positive));
  section.value("--frequency-penalty", "X", "Taken off a logit for each time its token was output",
                into(options.frequency_penalty, read_number));
  section.value("--presence-penalty", "X", "Taken off a logit once its token was output",
                into(options.presence_penalty, read_number));
  section.value("--no-repeat-ngram-size", "N", "Let no run of N tokens appear twice",
                into(options.no_repeat_ngram_size, integer_from(0)));
  section.value("--early-stopping", "WHEN", "When beam search ends: true, false or never",
                into(options.early_stopping, read_early_stopping));
  section.value("--suppress-tokens", "ID,...", "Never generate these token ids",
                into(options.suppress_tokens, read_token_ids));
  section.value("--suppress-sequence", "ID,...", "Never generate this run of ids; may be repeated",
                [&sequences = options.suppress_sequences](const std::string& text) {
                  if (!sequences) sequences.emplace();
                  sequences->push_back(read_token_ids(read_name(text)));
                });
  section.value("--patience", "X", "Beam search ends once X beams' worth are finished",
                into(options.patience, read_positive));
  section.value("--policy", "NAME", "Search as transformers or as ctranslate2 does",
                into(options.policy, read_policy));
  return section;
}

Section add_text_decoding(CLI::App& command, DecodingOptions& options) {
  const Section section = add_decoding(command, options);
  section.value("--stop", "TEXT", "End the output just before this text; may be repeated",
                [&options](const std::string& text) { options.stop.push_back(read_stop(text)); });
  section.value("--end-tokens", "ID,...", "End at these token ids, and not at the model's",
                into(options.end_tokens, read_token_ids));
  return section;
}

void add_translation_decoding(CLI::App& command, Arguments& arguments) {
  const Section section = add_text_decoding(command, arguments.decoding);
  TranslationOptions& options = arguments.translation;
  section.value("--num-hypotheses", "N", "Print N lines for each input, best first",
                into(arguments.decoding.num_hypotheses, integer_from(1)));
  section.flag("--alternatives", "Let those differ in their first token after any prefix",
               arguments.decoding.alternatives);
  section.value("--prefixes", "FILE", "Its lines are how the translations begin",
                into(arguments.target, read_name));
  section.value("--prefix-bias", "P", "Favour each prefix so much, below 1, and don't force it",
                into(options.prefix_bias, read_non_negative));
  section.value("--coverage-penalty", "X", "Penalize source tokens that get little attention",
                into(options.coverage_penalty, read_number));
  section.flag("--replace-unknowns", "Print the most attended source token for an unknown one",
               options.replace_unknowns);
  section.flag("--use-vocabulary-map", "Choose among the tokens that the model's vmap.txt lists",
               options.use_vocabulary_map);
}

void add_languages(const Section& main, TranslationOptions& options) {
  main.value("--from", "CODE", "The source language, such as en",
             into(options.source_language, read_text));
  main.value("--to", "CODE", "The target language, such as de",
             into(options.target_language, read_text));
  main.value("--prompt", "TEXT", "Put before each line, in place of what the languages add",
             into(options.prompt, read_text));
}

Section tokenized_section(CLI::App& command) {
  return {command, "Lines of tokens, as in ct2-translator (for a CTranslate2 model)"};
}

void add_tokenized(CLI::App& command, std::span<const TokenizedFlag> flags, Arguments& arguments) {
  const Section section = tokenized_section(command);
  for (const TokenizedFlag& flag : flags) {
    const Store store = [&arguments, &flag](const std::string& text) {
      arguments.tokenized_values.emplace_back(flag.name, text);
    };
    if (flag.placeholder != nullptr) {
      section.value(flag.name, flag.placeholder, flag.description, store);
    } else {
      command.add_flag_callback(
                 flag.name, [store] { store(""); }, flag.description)
          ->group(section.heading);
    }
  }
}

void add_tokenized_common(CLI::App& command, Arguments& arguments) {
  add_tokenized(command, tokenized_common_flags(), arguments);
  tokenized_section(command).flag("--log_profiling", "The same as --profile", arguments.profile);
}

void add_translate(const Section& main, Arguments& arguments) {
  add_input(main, arguments);
  add_languages(main, arguments.translation);
  main.flag("--no-split", "Don't split lines into sentences for Marian, M2M-100 and NLLB",
            arguments.translation.split_sentences, false);
  add_model(main.command, arguments, "; required")->required();
  add_translation_decoding(main.command, arguments);
  add_tokenized_common(main.command, arguments);
  add_tokenized(main.command, tokenized_search_flags(), arguments);
}

Section add_speeding(CLI::App& command, ModelOptions& options, bool& prompt_lookup) {
  const Section section{command, "Speed (none changes the output)"};
  section.value("--draft-model", "MODEL", "A smaller model that guesses tokens ahead",
                into(options.draft_model, read_name));
  section.flag("--prompt-lookup", "Guess tokens ahead from the text so far", prompt_lookup);
  section.flag("--tensor-parallel", "Share each layer out among the processes of mpirun",
               options.tensor_parallel);
  return section;
}

void add_generator(CLI::App& command, Arguments& arguments) {
  add_model(command, arguments, "; required")->required();
  add_text_decoding(command, arguments.decoding);
  add_speeding(command, arguments.model_options, arguments.decoding.prompt_lookup)
      .value("--draft-tokens", "N", "The most tokens to guess at once (8)",
             into(arguments.decoding.draft_tokens, integer_from(0)));
}

void add_generate(const Section& main, Arguments& arguments) {
  main.value("PROMPT", " ", "The text to continue; all of stdin if absent",
             into(arguments.prompt, read_text));
  add_generator(main.command, arguments);
}

void add_chat(const Section& main, Arguments& arguments) {
  main.value("--system", "TEXT", "The system message", into(arguments.prompt, read_text));
  main.value("--template", "FILE", "A Jinja chat template, in place of the model's",
             into(arguments.chat.chat_template, read_name));
  main.value("--variables", "JSON", "For the template, such as {\"enable_thinking\": false}",
             into(arguments.chat.variables, read_text));
  add_generator(main.command, arguments);
}

void add_limits(CLI::App& command, server::Limits& limits) {
  const Section section{command, "Limits"};
  section.value("--max-active", "N", "Requests under way at once (64)",
                into(limits.active, integer_from(1, 1024)));
  section.value("--max-queued", "N", "Requests that wait for their turn (256)",
                into(limits.queued, integer_from(0)));
  section.value("--max-tokens", "N", "New tokens in each answer (4096)",
                into(limits.tokens, integer_from(1)));
  section.value("--max-body-mb", "N", "An upload's size (25); JSON may have up to 4",
                into(limits.body_bytes, read_megabytes));
  section.value("--max-audio-seconds", "N", "A recording's length (3600)",
                into(limits.audio_seconds, integer_from(1)));
  section.value("--timeout", "SECONDS", "For a client that doesn't send or read (60)",
                into(limits.timeout_seconds, integer_from(1)));
  section.value("--drain-timeout", "SECONDS", "For the requests under way at SIGTERM (30)",
                into(limits.drain_seconds, integer_from(0)));
}

void add_serve(const Section& main, Arguments& arguments) {
  server::Settings& settings = arguments.server;
  ModelOptions& options = arguments.model_options;
  main.value("--host", "ADDRESS", "To listen on (127.0.0.1); 0.0.0.0 is every one",
             into(settings.host, read_name));
  main.value("--port", "N", "Default: 8000; 0 takes a free one",
             into(settings.port, integer_from(0, 65535)));
  main.value("--api-key", "KEY", "Clients must send it; TREADLE_API_KEY hides it from `ps`",
             into(settings.api_key, read_name));
  const Section models{main.command, "Models"};
  models
      .value("-m,--model", "[NAME=]MODEL...", "Folders, or Hugging Face names; required",
             [&settings](const std::string& text) {
               settings.models.push_back(read_named_model(text));
             })
      ->expected(-1)
      ->allow_extra_args()
      ->required();
  models.value("--lora", "NAME=ADAPTER",
               "An adapter that requests name as their model; may be repeated",
               [&options](const std::string& text) {
                 const auto [name, location] = read_named_model(text);
                 if (!options.adapters.emplace(name, location).second) {
                   fail<ArgumentError>("two adapters are named {}", name);
                 }
               });
  models.value("--device", "DEVICE,...", "As in other commands; several each hold a replica",
               into(settings.devices, read_devices));
  add_computing(models, options);
  const Section speed = add_speeding(main.command, options, settings.prompt_lookup);
  speed.value("--cache-mb", "N", "For each model's requests (4096, or half of a GPU)",
              into(options.cache_bytes, read_megabytes));
  speed.flag("--no-prefix-cache", "Keep no prompt's cache for later requests",
             settings.reuse_prefix, false);
  add_limits(main.command, settings.limits);
}

void add_transcript_output(CLI::App& command, Arguments& arguments) {
  const Section section{command, "Output"};
  section.value("-f,--format", "FORMAT,...", "txt (default), srt, vtt, tsv or json",
                [&formats = arguments.formats](const std::string& text) {
                  for (const TranscriptFormat format : read_formats(text)) {
                    if (std::ranges::count(formats, format) == 0) formats.push_back(format);
                  }
                });
  CLI::Option* folder =
      section.value("-o,--output-dir", "DIR", "Write DIR/NAME.FORMAT for each file, not to stdout",
                    into(arguments.output_folder, read_name));
  section
      .flag("--skip-existing", "Keep outputs that exist, to resume a run", arguments.skip_existing)
      ->needs(folder)
      ->option_text(" ");
  section.flag("--word-timestamps", "Give each word its times, in json",
               arguments.transcription.word_timestamps);
  section.value("--max-line-width", "N", "Characters in a subtitle line (42); 0 is any",
                into(arguments.subtitles.max_line_width, integer_from(0)));
  section.value("--max-lines", "N", "Lines in a subtitle cue (2); 0 is any",
                into(arguments.subtitles.max_lines, integer_from(0)));
}

void add_transcribe(const Section& main, Arguments& arguments) {
  TranscriptionOptions& options = arguments.transcription;
  main.value("FILE...", " ", "Audio or video files; stdin if absent",
             [&](const std::string& text) { arguments.recordings.push_back(read_name(text)); })
      ->expected(-1)
      ->allow_extra_args();
  main.value("--language", "CODE", "The spoken language, such as en; detected if absent",
             into(options.language, read_text));
  main.value("--task", "TASK", "transcribe (default), or translate into English",
             into(options.task, read_task));
  main.value("--prompt", "TEXT", "Suggests spellings and style, as if it had just been said",
             into(options.prompt, read_text));
  main.flag("--no-timestamps", "Make each window of 30 seconds one segment", options.timestamps,
            false);
  main.flag("--no-skip-silence", "Give silence and steady noise to the model too",
            options.skip_silence, false);
  main.flag("--condition-on-previous-text", "Show each window the text before it; slower",
            options.condition_on_previous_text);
  add_transcript_output(main.command, arguments);
  add_model(main.command, arguments, fmt::format("\nDefault: {}", default_speech_model));
  add_decoding(main.command, arguments.decoding);
}

void add_embed(const Section& main, Arguments& arguments) {
  add_input(main, arguments);
  add_model(main.command, arguments, "; required")->required();
}

void add_classify(const Section& main, Arguments& arguments) {
  add_input(main, arguments);
  main.value("--pairs", "FILE", "Its lines are the second texts of FILE's lines",
             into(arguments.target, read_name));
  add_model(main.command, arguments, "; required")->required();
}

void add_rerank(const Section& main, Arguments& arguments) {
  add_input(main, arguments);
  main.value("--query", "TEXT", "What the lines should answer; required",
             into(arguments.prompt, read_text))
      ->required();
  add_model(main.command, arguments, "; required")->required();
}

void add_score(const Section& main, Arguments& arguments) {
  add_input(main, arguments);
  main.value("--target", "FILE", "Score its lines as translations of FILE's lines",
             into(arguments.target, read_name));
  add_languages(main, arguments.translation);
  add_model(main.command, arguments, "; required")->required();
  add_tokenized_common(main.command, arguments);
}

void add_info(const Section& main, Arguments& arguments) {
  main.flag("--json", "Print a JSON object", arguments.json);
}

void add_model_argument(const Section& main, Arguments& arguments) {
  main.value("MODEL", " ", "A folder, or a Hugging Face NAME[@REVISION]",
             into(arguments.model, read_name))
      ->required();
}

void add_convert(const Section& main, Arguments& arguments) {
  add_model_argument(main, arguments);
  main.value("-o,--output", "DIR", "A new or empty folder; required",
             into(arguments.output_folder, read_name))
      ->required();
  add_computing(main, arguments.model_options);
}

void add_inspect(const Section& main, Arguments& arguments) {
  add_model_argument(main, arguments);
  add_info(main, arguments);
}

void add_rendering(const Section& main, Arguments& arguments) {
  main.value("--size", "WxH", "Of the PNG, by default the image's; 800x or x600 keep its shape",
             into(arguments.field.size, read_size));
  add_device(main, arguments.model_options);
  add_threads(main, arguments.model_options);
}

void add_fit(const Section& main, Arguments& arguments) {
  fields::FitOptions& options = arguments.field.fit;
  main.value("IMAGE", " ", "A PNG or a JPEG file", into(arguments.input, read_name))->required();
  main.value("--config", "JSON", "A tiny-cuda-nn config: a file, or the text itself",
             into(options.config, read_name));
  main.value("--steps", "N", "Default: from the image's size",
             into(options.steps, integer_from(1)));
  main.value("--batch-size", "N", "Points in each step (16384)",
             into(options.batch_size, integer_from(1)));
  main.value("--seed", "S", "Of the first parameters and the points (1337)",
             into(options.trainer.seed, read_seed));
  main.value("-o,--output", "FILE", "The model; by default NAME.field.safetensors, here",
             into(arguments.field.model, read_name));
  main.value("--render", "PNG", "Also draw the model into this file",
             into(arguments.field.picture, read_name));
  add_rendering(main, arguments);
}

void add_render(const Section& main, Arguments& arguments) {
  main.value("MODEL", " ", "A file that `fit` wrote", into(arguments.field.model, read_name))
      ->required();
  main.value("-o,--output", "PNG", "The file to write; required",
             into(arguments.field.picture, read_name))
      ->required();
  add_rendering(main, arguments);
}

struct Command {
  const char* name;
  help::Page page;
  void (*add_flags)(const Section& main, Arguments& arguments);
  decltype(Arguments::command) run;
};

constexpr std::array commands{
    Command{"translate", help::translate, add_translate, run_translate},
    Command{"generate", help::generate, add_generate, run_generate},
    Command{"chat", help::chat, add_chat, run_chat},
    Command{"transcribe", help::transcribe, add_transcribe, run_transcribe},
    Command{"embed", help::embed, add_embed, run_embed},
    Command{"classify", help::classify, add_classify, run_classify},
    Command{"rerank", help::rerank, add_rerank, run_rerank},
    Command{"score", help::score, add_score, run_score},
    Command{"serve", help::serve, add_serve, run_serve},
    Command{"convert", help::convert, add_convert, run_convert},
    Command{"inspect", help::inspect, add_inspect, run_inspect},
    Command{"fit", help::fit, add_fit, run_fit},
    Command{"render", help::render, add_render, run_render},
    Command{"info", help::info, add_info, run_info},
};

void add_commands(CLI::App& program, Arguments& arguments) {
  for (const Command& command : commands) {
    CLI::App& parser = *program.add_subcommand(command.name, command.page.summary);
    parser.group("Commands")->footer(command.page.footer);
    parser.callback([&] {
      arguments.command = command.run;
      for (const CLI::Option* option : parser.get_options()) {
        if (option->count() > 0) arguments.given_flags.push_back(option->get_name());
      }
    });
    const Section main{parser};
    main.flag("-q,--quiet", "Print no progress, notes or warnings", arguments.quiet);
    command.add_flags(main, arguments);
  }
}

[[noreturn]] void reject_usage(const CLI::App& program, const CLI::ParseError& error) {
  const std::vector<CLI::App*> chosen = program.get_subcommands();
  const std::vector<std::string> unknown = program.remaining(/*recurse=*/true);
  if (chosen.empty()) {
    fail<ArgumentError>("{}; `treadle --help` lists the commands",
                        unknown.empty() ? error.what() : "unknown command " + unknown.front());
  }
  // A mistyped flag explains more than the required one that it leaves missing.
  fail<ArgumentError>("{}; see `treadle {} --help`",
                      unknown.empty() ? error.what() : "unexpected argument " + unknown.front(),
                      chosen.front()->get_name());
}

}  // namespace

std::optional<Arguments> parse_arguments(int count, const char* const* values) {
  Arguments arguments;
  CLI::App program(help::program.summary, "treadle");
  program.footer(help::program.footer)->require_subcommand(0, 1);
  program.set_help_flag("-h,--help", "Print this help");
  program.set_version_flag("--version", std::string("treadle ") + version(), "Print the version");
  program.get_formatter()->column_width(32);
  program.get_formatter()->label("SUBCOMMAND", "COMMAND");
  program.get_formatter()->label("Positionals", "Arguments");
  add_commands(program, arguments);
  try {
    program.parse(count, values);
  } catch (const CLI::CallForHelp&) {
    print(program.help());
    return std::nullopt;
  } catch (const CLI::CallForVersion& call) {
    print(fmt::format("{}\n", call.what()));
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    reject_usage(program, error);
  }
  if (arguments.command == nullptr) fail<ArgumentError>("no command given\n\n{}", program.help());
  return arguments;
}

}  // namespace treadle::cli
