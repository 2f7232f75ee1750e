// The commands that print facts: inspect and info.

#include <fmt/ranges.h>

#include <algorithm>

#include "commands.h"
#include "console.h"
#include "formats/json.h"
#include "treadle/info.h"

namespace treadle::cli {
namespace {

constexpr size_t label_width = 17;

// A named value, written for people and as JSON.
struct Fact {
  Fact(const char* name, const std::string& value)
      : key(name), text(value), json(json_quote(value)) {}

  // People aren't shown a value that is absent.
  Fact(const char* name, const std::optional<std::string>& value)
      : key(name), text(value.value_or("")), json(value ? json_quote(*value) : "null") {}

  Fact(const char* name, int64_t value) : key(name), text(fmt::to_string(value)), json(text) {
    for (int64_t at = std::ssize(text) - 3; at > 0; at -= 3) text.insert(at, 1, ',');
  }

  Fact(const char* name, std::vector<std::string> values, std::string_view separator = ", ")
      : key(name), text(fmt::to_string(fmt::join(values, separator))) {
    for (std::string& value : values) value = json_quote(value);
    json = fmt::format("[{}]", fmt::join(values, ", "));
  }

  std::string key;
  std::string text;
  std::string json;
};

ExitStatus print_facts(const Arguments& arguments, const std::vector<Fact>& facts) {
  std::vector<std::string> lines;
  for (const Fact& fact : facts) {
    if (!arguments.json && fact.text.empty()) continue;
    std::string label = fact.key;
    std::ranges::replace(label, '_', ' ');
    lines.push_back(arguments.json ? fmt::format("  \"{}\": {}", fact.key, fact.json)
                                   : fmt::format("{:<{}}{}", label, label_width, fact.text));
  }
  print(arguments.json ? fmt::format("{{\n{}\n}}\n", fmt::join(lines, ",\n"))
                       : fmt::format("{}\n", fmt::join(lines, "\n")));
  return ExitStatus::done;
}

}  // namespace

ExitStatus run_inspect(const Arguments& arguments) {
  const ModelInfo info = inspect(arguments.model);
  return print_facts(arguments, {
                                    {"folder", info.folder},
                                    {"family", info.family},
                                    {"task", info.task},
                                    {"converted_to", info.converted_to},
                                    {"parameters", info.parameters},
                                    {"weight_bytes", info.weight_bytes},
                                    {"stored_dtypes", info.stored_dtypes},
                                    {"width", info.width},
                                    {"heads", info.heads},
                                    {"encoder_layers", info.encoder_layers},
                                    {"decoder_layers", info.decoder_layers},
                                    {"vocabulary_size", info.vocabulary_size},
                                    {"max_positions", info.max_positions},
                                });
}

ExitStatus run_info(const Arguments& arguments) {
  const SystemInfo info = system_info();
  return print_facts(arguments, {
                                    {"version", info.version},
                                    {"cpu_isa", info.cpu_isa},
                                    {"cpu_isas", info.cpu_isas},
                                    {"threads", info.threads},
                                    {"devices", info.devices},
                                    {"compute_types", info.compute_types},
                                    {"gpus", info.gpus, "\n" + std::string(label_width, ' ')},
                                });
}

}  // namespace treadle::cli
