#include "call.h"
#include "decoding_fields.h"

namespace treadle::server {
namespace {

// Each sentence becomes a request to the model, with the prompt and the options in it.
void check_sizes(const std::vector<std::string>& texts, const std::string& prompt) {
  int64_t bytes = 0;
  for (const std::string& text : texts) bytes += std::ssize(text);
  if (bytes > Limits::translation_bytes) {
    reject("input", "input has {} bytes, and the limit is {}", bytes, Limits::translation_bytes);
  }
  if (std::ssize(prompt) > Limits::translation_prompt_bytes) {
    reject("prompt", "prompt is longer than {} bytes", Limits::translation_prompt_bytes);
  }
}

// Only after an error: a call with no texts shows whether a language was its cause.
void blame_languages(const Translator& translator, const TranslationOptions& options) {
  TranslationOptions target_alone = options;
  target_alone.source_language.clear();
  if (!options.target_language.empty()) {
    blaming("target_language", [&] { translator.translate({}, {}, target_alone); });
  }
  blaming(options.source_language.empty() ? "target_language" : "source_language",
          [&] { translator.translate({}, {}, options); });
}

std::vector<Result> translate(const Translator& translator, const std::vector<std::string>& texts,
                              const DecodingOptions& decoding, const TranslationOptions& options,
                              const Monitor& monitor) {
  try {
    return blaming("input",
                   [&] { return translator.translate(texts, decoding, options, monitor); });
  } catch (const ApiError&) {
    blame_languages(translator, options);
    throw;
  }
}

}  // namespace

void translate_text(Call& call) {
  Body body(call.request.body);
  const Lease lease = call.models.lease(body.get<std::string>("model"), "translate");
  const std::vector<std::string> texts = body.texts("input", 1, Limits::texts);
  const TranslationOptions options{
      .source_language = body.get<std::string>("source_language").value_or(""),
      .target_language = body.get<std::string>("target_language").value_or(""),
      .prompt = body.get<std::string>("prompt").value_or("")};
  check_sizes(texts, options.prompt);
  DecodingOptions decoding = read_decoding(body, lease.model(), call.settings.limits);
  const int most = call.settings.limits.tokens;
  if (!decoding.max_new_tokens && lease.model().max_positions > most) {
    decoding.max_new_tokens = most;
  }
  body.refuse("stream");
  body.warn_of_unknown();

  std::vector<Members> data;
  int64_t tokens = 0;
  for (const Result& result :
       translate(lease.as<Translator>(), texts, decoding, options, call.monitor())) {
    tokens += std::ssize(result.token_ids);
    data.push_back({{"object", "translation"},
                    {"index", data.size()},
                    {"text", result.text},
                    {"finish_reason", name_of(result.finish_reason)}});
  }
  call.require_client();
  call.count_tokens(lease.model(), "completion", tokens);
  call.send({{"object", "list"},
             {"model", lease.model().name},
             {"data", data},
             {"usage", Members{{"completion_tokens", tokens}}}});
}

}  // namespace treadle::server
