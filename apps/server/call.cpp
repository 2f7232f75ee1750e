#include "call.h"

#include "treadle/error.h"

namespace treadle::server {
namespace {

constexpr Metric tokens{"treadle_tokens_total", "counter",
                        "Tokens, by kind: prompt, cached, completion, drafted or accepted."};

Members with_warnings(Members members, const Warnings& warnings) {
  if (!warnings.all().empty()) members.emplace_back("warnings", warnings.all());
  return members;
}

}  // namespace

Monitor Call::monitor() const {
  return {.cancelled = [this] { return reply.client_left(); }};
}

void Call::require_client() const {
  if (reply.client_left()) throw CancelledError("the client has left");
}

void Call::send(Members members) {
  reply.send({.body = JsonText(with_warnings(std::move(members), warnings)).str()});
}

void Call::send_last_event(Members members) {
  send_event(with_warnings(std::move(members), warnings));
}

void Call::send_event(const Members& members) {
  has_sent_events = true;
  reply.send_event(JsonText(members).str());
}

void Call::count_tokens(const ServedModel& model, std::string_view kind, int64_t count) {
  metrics.add(tokens, {{"model", model.name}, {"kind", kind}}, static_cast<double>(count));
}

}  // namespace treadle::server
