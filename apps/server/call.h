#pragma once

#include <chrono>

#include "exchange.h"
#include "json_text.h"
#include "metrics.h"
#include "models.h"
#include "settings.h"
#include "warnings.h"

namespace treadle::server {

// A request on its worker's thread. A route answers it or throws.
struct Call {
  const Request& request;
  const Settings& settings;
  const Models& models;
  Metrics& metrics;
  Reply& reply;
  std::chrono::steady_clock::time_point arrived;
  Warnings warnings;
  bool has_sent_events = false;

  double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - arrived).count();
  }
  // Once the client has left, the first cancels the library's work, and the second throws.
  Monitor monitor() const;
  void require_client() const;

  // These two add any warnings.
  void send(Members members);
  void send_last_event(Members members);
  void send_event(const Members& members);

  void count_tokens(const ServedModel& model, std::string_view kind, int64_t count);
};

// The routes.
void complete_text(Call& call);
void complete_chat(Call& call);
void embed(Call& call);
void transcribe(Call& call);
void translate_audio(Call& call);
void translate_text(Call& call);

}  // namespace treadle::server
