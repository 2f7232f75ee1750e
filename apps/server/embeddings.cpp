#include <algorithm>
#include <span>

#include "body.h"
#include "call.h"

namespace treadle::server {
namespace {

std::string base64(std::span<const std::byte> bytes) {
  constexpr std::string_view digits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += 3) {
    const size_t count = std::min<size_t>(3, bytes.size() - at);
    uint32_t group = 0;
    for (size_t index = 0; index < count; ++index) {
      group |= std::to_integer<uint32_t>(bytes[at + index]) << (16 - 8 * index);
    }
    for (size_t index = 0; index < 4; ++index) {
      text += index <= count ? digits[(group >> (18 - 6 * index)) & 63] : '=';
    }
  }
  return text;
}

// The monitor is polled before each batch, so a large request lets the others in between.
Tensor embed_in_turns(const Lease& lease, const std::vector<std::string>& texts,
                      const Reply& reply) {
  Turns::Place place(lease.replica().turns);
  return lease.as<Encoder>().embed(texts, {.cancelled = [&] { return !place.wait(reply); }});
}

}  // namespace

void embed(Call& call) {
  Body body(call.request.body);
  const Lease lease = call.models.lease(body.get<std::string>("model"), "embed");
  const auto& encoder = lease.as<Encoder>();
  const std::vector<std::string> texts = body.texts("input", 1, Limits::texts);
  const std::string format = body.get<std::string>("encoding_format").value_or("float");
  if (format != "float" && format != "base64") {
    reject("encoding_format", "encoding_format must be float or base64, not {}", shown(format));
  }
  const int64_t width = encoder.embed({}).size(1);
  if (body.get<int64_t>("dimensions").value_or(width) != width) {
    reject("dimensions", "the model's vectors have {} dimensions, and can't be shortened", width);
  }
  body.ignore({"user"});
  body.warn_of_unknown();

  const Tensor vectors = blaming("input", [&] { return embed_in_turns(lease, texts, call.reply); });
  std::vector<Members> data;
  int64_t tokens = 0;
  for (const std::string& text : texts) {
    tokens += std::ssize(encoder.tokenizer().encode(text));
    const std::span row(vectors.data<const float>() + std::ssize(data) * width, width);
    const JsonText embedding = format == "base64" ? JsonText(base64(std::as_bytes(row)))
                                                  : JsonText(std::vector(row.begin(), row.end()));
    data.push_back({{"object", "embedding"}, {"index", data.size()}, {"embedding", embedding}});
  }
  call.count_tokens(lease.model(), "prompt", tokens);
  call.send({{"object", "list"},
             {"model", lease.model().name},
             {"data", data},
             {"usage", Members{{"prompt_tokens", tokens}, {"total_tokens", tokens}}}});
}

}  // namespace treadle::server
