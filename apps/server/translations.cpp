#include "call.h"
#include "decoding_fields.h"

namespace treadle::server {

void translate_text(Call& call) {
  Body body(call.request.body);
  const Lease lease = call.models.lease(body.get<std::string>("model"), "translate");
  const std::vector<std::string> texts = body.texts("input", 1, Limits::texts);
  const TranslationOptions options{
      .source_language = body.get<std::string>("source_language").value_or(""),
      .target_language = body.get<std::string>("target_language").value_or(""),
      .prompt = body.get<std::string>("prompt").value_or("")};
  DecodingOptions decoding = read_decoding(body, call.settings.limits);
  const int most = call.settings.limits.tokens;
  if (!decoding.max_new_tokens && lease.model().max_positions > most)
    decoding.max_new_tokens = most;
  body.refuse("stream");
  body.warn_of_unknown();

  std::vector<Members> data;
  int64_t tokens = 0;
  for (const Result& result :
       lease.as<Translator>().translate(texts, decoding, options, call.monitor())) {
    tokens += std::ssize(result.token_ids);
    data.push_back({{"index", data.size()},
                    {"text", result.text},
                    {"finish_reason", name_of(result.finish_reason)}});
  }
  call.count_tokens(lease.model(), "completion", tokens);
  call.send({{"object", "list"},
             {"model", lease.model().name},
             {"data", data},
             {"usage", Members{{"completion_tokens", tokens}}}});
}

}  // namespace treadle::server
