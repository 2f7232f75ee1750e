#include "tokenized.h"

#include <algorithm>
#include <array>

#include "console.h"
#include "core/errors.h"
#include "core/platform/standard_streams.h"
#include "core/platform/write_file.h"
#include "core/thread_pool.h"
#include "formats/hub.h"
#include "messages.h"
#include "paths.h"
#include "progress_bar.h"
#include "tasks/devices.h"
#include "text/fitted_tokenizer.h"
#include "tokenized_settings.h"

namespace treadle::cli {
namespace {

using Settings = TokenizedSettings;

// Treadle's own flags that mean the same for tokens.
constexpr std::array shared_flags{"FILE",           "--target",  "--model", "--device",
                                  "--compute-type", "--threads", "--seed",  "--patience",
                                  "--quiet",        "--profile", "--trace"};
constexpr std::string_view profiling_flag = "--log_profiling";

constexpr auto flag_names = std::to_array<FlagName>({
    {"beam_size", "--beam_size"},
    {"num_hypotheses", "--n_best"},
    {"length_penalty", "--length_penalty"},
    {"coverage_penalty", "--coverage_penalty"},
    {"repetition_penalty", "--repetition_penalty"},
    {"prefix_bias", "--prefix_bias_beta"},
    {"suppress_sequences", "--suppress_sequences"},
    {"end_token", "--end_token"},
    {"max_input_length", "--max_input_length"},
});

const TokenizedFlag* find_in(std::span<const TokenizedFlag> flags, std::string_view name) {
  const auto found = std::ranges::find(flags, name, &TokenizedFlag::name);
  return found == flags.end() ? nullptr : &*found;
}

const TokenizedFlag* find_flag(std::string_view name) {
  const TokenizedFlag* common = find_in(tokenized_common_flags(), name);
  return common != nullptr ? common : find_in(tokenized_search_flags(), name);
}

bool is_shared(const std::string& name) {
  return std::ranges::find(shared_flags, name) != shared_flags.end();
}

// With underscores, such as --beam_size, one of ct2-translator's may be a slip for one of ours.
[[noreturn]] void reject_text_flag(const Arguments& arguments, const std::string& name) {
  std::string cause;
  if (!arguments.tokenized_values.empty()) {
    const std::string& theirs = arguments.tokenized_values.front().first;
    cause = ", such as " + theirs;
    if (theirs.find('_') != std::string::npos) cause += "; those for text have dashes, not _";
  }
  fail<ArgumentError>("{} is for text, so it can't go with ct2-translator's flags{}", name, cause);
}

void check_flags(const Arguments& arguments, const Settings& settings) {
  const bool scores = settings.task == "score";
  for (const std::string& name : arguments.given_flags) {
    if (!is_shared(name) && find_flag(name) == nullptr && name != profiling_flag) {
      reject_text_flag(arguments, name);
    }
    const bool searches =
        find_in(tokenized_search_flags(), name) != nullptr || name == "--patience";
    if (scores ? searches : name == "--with_tokens_score") {
      fail<ArgumentError>("{} doesn't apply to the task {}", name, settings.task);
    }
  }
  for (const auto& [ours, theirs] :
       {std::pair{"FILE", "--src"}, {"--target", "--tgt"}, {"--compute-type", "--compute_type"}}) {
    if (is_given(arguments, ours) && is_given(arguments, theirs)) {
      fail<ArgumentError>("give {} or {}, not both", ours, theirs);
    }
  }
  if (scores && !settings.target) fail<ArgumentError>("scoring needs the targets: --tgt FILE");
  if (settings.source == standard_input && settings.target == standard_input) {
    fail<ArgumentError>("the sources and the targets can't both be the standard input");
  }
  if (settings.output) {
    require_writable(*settings.output,
                     {settings.source, settings.target.value_or(settings.source)});
  }
}

Settings settings_of(const Arguments& arguments, const std::string& task) {
  Settings settings{.task = task, .source = arguments.input, .target = arguments.second_input};
  if (is_given(arguments, "--compute-type")) {
    settings.compute_type = arguments.model_options.compute_type;
  }
  settings.intra_threads = arguments.model_options.threads;
  settings.options.patience = arguments.decoding.patience.value_or(1);
  settings.options.seed = arguments.decoding.seed;
  for (const auto& [name, text] : arguments.tokenized_values) {
    try {
      find_flag(name)->store(settings, text);
    } catch (const ArgumentError& error) {
      fail<ArgumentError>("{}: {}", name, error.what());
    }
  }
  if (settings.output == "-") settings.output.reset();
  check_flags(arguments, settings);
  return settings;
}

tokens::TokenModel load_model(const Arguments& arguments, const Settings& settings) {
  const ProgressBar status("Loading " + arguments.model);
  Device device = choose_device(arguments.model_options.device);
  if (settings.device_index && !device.is_cpu()) {
    device.index = *settings.device_index;
    choose_device(to_string(device));
  }
  const auto& own_type = device.is_cpu() ? settings.cpu_compute_type : settings.gpu_compute_type;
  const int64_t threads = int64_t{settings.inter_threads} * settings.intra_threads;
  const std::filesystem::path folder = locate_model(arguments.model, ModelFiles::weights);
  if (!ctranslate2::is_model_folder(folder)) {
    fail<ArgumentError>("ct2-translator's flags need a CTranslate2 model, but {} has no model.bin",
                        arguments.model);
  }
  return {ctranslate2::Files::in_folder(folder),
          tokens::Kind::translator,
          {device, own_type.value_or(settings.compute_type),
           static_cast<int>(std::min<int64_t>(threads, max_threads))}};
}

}  // namespace

bool is_tokenized(const Arguments& arguments) {
  if (!arguments.tokenized_values.empty()) return true;
  const bool fits = std::ranges::all_of(arguments.given_flags, [](const std::string& name) {
    return is_shared(name) || name == profiling_flag;
  });
  if (!fits || !ctranslate2::is_model_folder(arguments.model) ||
      has_tokenizer_files(arguments.model)) {
    return false;
  }
  report(LogLevel::info, fmt::format("{} has no tokenizer, so lines are taken as tokens between "
                                     "spaces; for text, give --tokenizer",
                                     arguments.model));
  return true;
}

ExitStatus run_tokenized(const Arguments& arguments, const std::string& task) {
  const Settings settings = settings_of(arguments, task);
  LineReader sources(settings.source);
  std::optional<LineReader> targets;
  if (settings.target) targets.emplace(*settings.target);
  tokens::TokenModel model = load_model(arguments, settings);
  const auto reword = [name_lines = naming_lines(sources.name())](std::string_view message) {
    return name_lines(with_flag_names(message, flag_names));
  };
  with_rewording(reword, [&] { search_options(model, settings.options); });

  tokens::Totals totals;
  const auto answer = [&](tokens::Write write) {
    totals =
        settings.task == "score"
            ? score_lines(model, sources, *targets, write, settings.options, settings.format, {})
            : translate_lines(model, sources, targets ? &*targets : nullptr, write,
                              settings.options, settings.format, {});
  };
  with_rewording(reword, [&] {
    if (settings.output) return platform::write_file(*settings.output, answer);
    answer([](std::string_view text) { print(text); });
  });
  if (settings.logs_throughput) {
    const double speed = 1000 * static_cast<double>(totals.tokens) / totals.milliseconds;
    platform::write_all(platform::Stream::errors, fmt::format("{:g}\n", speed));
  }
  return ExitStatus::done;
}

}  // namespace treadle::cli
