// Reads the command line. CLI11 is slow to compile, so no other file includes it.

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <span>

#include "commands.h"
#include "console.h"
#include "core/errors.h"
#include "flags/flags.h"
#include "help.h"
#include "suggestions.h"
#include "treadle/info.h"

namespace treadle::cli {
namespace {

struct Command {
  const char* name;
  help::Page page;
  Sections (*flags)(Arguments& arguments);
  decltype(Arguments::command) run;
};

constexpr std::array commands{
    Command{"translate", help::translate, translate_flags, run_translate},
    Command{"generate", help::generate, generate_flags, run_generate},
    Command{"chat", help::chat, chat_flags, run_chat},
    Command{"transcribe", help::transcribe, transcribe_flags, run_transcribe},
    Command{"embed", help::embed, embed_flags, run_embed},
    Command{"classify", help::classify, classify_flags, run_classify},
    Command{"rerank", help::rerank, rerank_flags, run_rerank},
    Command{"score", help::score, score_flags, run_score},
    Command{"serve", help::serve, serve_flags, run_serve},
    Command{"convert", help::convert, convert_flags, run_convert},
    Command{"inspect", help::inspect, inspect_flags, run_inspect},
    Command{"fit", help::fit, fit_flags, run_fit},
    Command{"render", help::render, render_flags, run_render},
    Command{"info", help::info, info_flags, run_info},
};

CLI::Option* add_flag(CLI::App& parser, const Flag& flag) {
  const std::string name = flag.name;
  if (flag.placeholder == nullptr) {
    return parser.add_flag_callback(name, [store = flag.store] { store(""); }, flag.description);
  }
  const auto store_each = [name, store = flag.store](const CLI::results_t& texts) {
    try {
      std::ranges::for_each(texts, store);
    } catch (const ArgumentError& error) {
      fail<ArgumentError>("{}: {}", name.substr(name.find(',') + 1), error.what());
    }
    return true;
  };
  const bool is_required = (flag.traits & Flag::required) != 0;
  const char* note = is_required && name.starts_with('-') ? "; required" : "";
  CLI::Option* option = parser.add_option(name, store_each, flag.description + note)
                            ->option_text(flag.placeholder)
                            ->type_name("value")
                            ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
                            ->required(is_required);
  return (flag.traits & Flag::many_values) != 0 ? option->expected(-1)->allow_extra_args() : option;
}

// `words` are those of the command line.
void add_command(CLI::App& program, const Command& command, std::span<const char* const> words,
                 Arguments& arguments) {
  CLI::App& parser = *program.add_subcommand(command.name, command.page.summary);
  parser.group("Commands")->footer(command.page.footer);
  parser.callback([&] {
    arguments.command = command.run;
    for (const CLI::Option* option : parser.get_options()) {
      if (option->count() == 0) continue;
      // `get_name` gives a hidden flag none.
      const std::vector<std::string>& names = option->get_lnames();
      arguments.given_flags.push_back(names.empty() ? option->get_name() : "--" + names.front());
    }
  });
  add_flag(parser,
           switch_flag("-q,--quiet", "Print no progress, notes or warnings", arguments.quiet));
  for (const Section& section : command.flags(arguments)) {
    const bool is_shown = section.shown_with == nullptr ||
                          std::ranges::count(words, std::string_view(section.shown_with)) > 0;
    for (const Flag& flag : section.flags) {
      add_flag(parser, flag)->group(is_shown ? section.heading : "");
    }
  }
}

// Begins with a space, or is empty.
std::string suggestion(const std::string& typed, const std::vector<std::string>& names) {
  const std::optional<std::string> meant = likely_meant(typed, names);
  return meant ? fmt::format(" (did you mean {}?)", *meant) : "";
}

std::string advice_on_flag(const CLI::App& parser, const std::string& typed) {
  std::vector<std::string> shown;
  for (const CLI::Option* option : parser.get_options()) {
    if (option->get_group().empty()) continue;
    for (const std::string& name : option->get_lnames()) shown.push_back("--" + name);
  }
  std::string advice = suggestion(typed, shown);
  if (advice.empty() && parser.get_name() != "serve" && (typed == "-o" || typed == "--output")) {
    return " (results go to stdout, so save them with > FILE)";
  }
  return advice;
}

// The first indented line of the help's foot, on a line of its own.
std::string example_of(const CLI::App& parser) {
  const std::string footer = parser.get_footer();
  const size_t start = footer.find("\n  ");
  if (start == std::string::npos) return "";
  return ". For example:" + footer.substr(start, footer.find('\n', start + 1) - start);
}

[[noreturn]] void reject_usage(const CLI::App& program, const CLI::ParseError& error) {
  const std::vector<CLI::App*> chosen = program.get_subcommands();
  const std::vector<std::string> unknown = program.remaining(/*recurse=*/true);
  std::string problem = error.what();
  if (chosen.empty()) {
    std::vector<std::string> names;
    for (const Command& command : commands) names.emplace_back(command.name);
    if (!unknown.empty()) {
      problem = "unknown command " + unknown.front() + suggestion(unknown.front(), names);
    }
    fail<ArgumentError>("{}; `treadle --help` lists the commands", problem);
  }
  const CLI::App& parser = *chosen.front();
  // A mistyped flag explains more than the required one that it leaves missing.
  if (!unknown.empty()) problem = "unexpected argument " + unknown.front();
  const bool is_flag = !unknown.empty() && unknown.front().starts_with('-');
  if (is_flag) problem += advice_on_flag(parser, unknown.front());
  fail<ArgumentError>("{}; see `treadle {} --help`{}", problem, parser.get_name(),
                      is_flag ? "" : example_of(parser));
}

// Newer versions of CLI11 have other labels, and would wrap the examples as if they were prose.
void set_layout(auto& formatter) {
  formatter.column_width(32);
  formatter.label("SUBCOMMAND", "COMMAND");
  for (const char* label : {"Positionals", "POSITIONALS"}) formatter.label(label, "Arguments");
  if constexpr (requires { formatter.enable_footer_formatting(false); }) {
    formatter.enable_footer_formatting(false);
  }
}

}  // namespace

std::optional<Arguments> parse_arguments(int count, const char* const* values) {
  Arguments arguments;
  CLI::App program(help::program.summary, "treadle");
  program.footer(help::program.footer)->require_subcommand(0, 1);
  program.option_defaults()->group("Options");
  program.set_help_flag("-h,--help", "Print this help");
  program.set_version_flag("--version", std::string("treadle ") + version(), "Print the version");
  set_layout(*program.get_formatter());
  for (const Command& command : commands) {
    add_command(program, command, {values, values + count}, arguments);
  }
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
