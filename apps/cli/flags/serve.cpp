#include "core/errors.h"
#include "flags/flags.h"
#include "flags/shared.h"
#include "flags/values.h"

namespace treadle::cli {
namespace {

Flags address_flags(server::Settings& settings) {
  return {
      {"--host", "ADDRESS", fmt::format("To listen on ({}); 0.0.0.0 is every one", settings.host),
       into(settings.host, read_name)},
      {"--port", "N", fmt::format("To listen on ({}); 0 takes a free one", settings.port),
       into(settings.port, integer_from(0, 65535))},
      {"--api-key", "KEY", "Clients must send it; TREADLE_API_KEY hides it from `ps`",
       into(settings.api_key, read_name)},
  };
}

Flags model_flags(server::Settings& settings, ModelOptions& options) {
  const auto add_model = [&settings](const std::string& text) {
    settings.models.push_back(read_named_model(text));
  };
  const auto add_adapter = [&options](const std::string& text) {
    const auto [name, location] = read_named_model(text);
    if (!options.adapters.emplace(name, location).second) {
      fail<ArgumentError>("two adapters are named {}", name);
    }
  };
  const Flags own{
      {"-m,--model", "[NAME=]MODEL...", "Folders, or Hugging Face names", add_model,
       Flag::required | Flag::many_values},
      {"--lora", "NAME=ADAPTER", "An adapter that requests name as their model; may be repeated",
       add_adapter},
      {"--device", "DEVICE,...", "As in other commands; several each hold a replica",
       into(settings.devices, read_devices)},
      tokenizer_flag(options),
  };
  return joined(own, weight_flags(options));
}

Flags cache_flags(server::Settings& settings, ModelOptions& options) {
  return {
      {"--cache-mb", "N", "For each model's requests (4096, or half of a GPU)",
       into(options.cache_bytes, read_megabytes)},
      switch_flag("--no-prefix-cache", "Keep no prompt's cache for later requests",
                  settings.reuse_prefix, false),
  };
}

Flag limit(const char* name, const char* placeholder, const char* description, int& field,
           const Reader<int>& read) {
  return {name, placeholder, fmt::format("{} ({})", description, field), into(field, read)};
}

Flags limit_flags(server::Limits& limits) {
  const std::string body = fmt::format("An upload's size ({}); JSON may have up to {}",
                                       limits.body_bytes >> 20, server::Limits::json_bytes >> 20);
  return {
      limit("--max-active", "N", "Requests under way at once", limits.active,
            integer_from(1, 1024)),
      limit("--max-queued", "N", "Requests that wait for their turn", limits.queued,
            integer_from(0)),
      limit("--max-tokens", "N", "New tokens in each answer", limits.tokens, integer_from(1)),
      {"--max-body-mb", "N", body, into(limits.body_bytes, read_megabytes)},
      limit("--max-audio-seconds", "N", "A recording's length", limits.audio_seconds,
            integer_from(1)),
      limit("--timeout", "SECONDS", "For a client that doesn't send or read",
            limits.timeout_seconds, integer_from(1)),
      limit("--drain-timeout", "SECONDS", "For the requests under way at SIGTERM",
            limits.drain_seconds, integer_from(0)),
  };
}

}  // namespace

Sections serve_flags(Arguments& arguments) {
  server::Settings& settings = arguments.server;
  ModelOptions& options = arguments.model_options;
  return {
      {main_heading, address_flags(settings)},
      {"Models", model_flags(settings, options)},
      speed_section(options, settings.prompt_lookup, cache_flags(settings, options)),
      {"Limits", limit_flags(settings.limits)},
  };
}

}  // namespace treadle::cli
