#include "api.h"

#include <algorithm>
#include <array>
#include <ctime>

#include "access.h"
#include "api_error.h"
#include "call.h"
#include "treadle/device.h"

namespace treadle::server {
namespace {

constexpr Metric requests{"treadle_requests_total", "counter",
                          "Requests that have ended; 499 is a client that left."};
constexpr Metric durations{"treadle_request_seconds", "histogram",
                           "From a request's last byte to the end of its work."};
constexpr Metric active{"treadle_requests_active", "gauge", "Requests under way."};
constexpr Metric queued{"treadle_requests_queued", "gauge", "Requests that wait for their turn."};
constexpr Metric memory{"treadle_tensor_bytes", "gauge",
                        "The host's memory that weights and caches hold."};

constexpr std::string_view one_model = "/v1/models/";

struct Route {
  std::string_view path;
  void (*run)(Call& call) = nullptr;  // for POST; the others take GET, and no worker
  bool takes_file = false;
};

constexpr std::array routes{
    Route{"/health"},
    Route{"/metrics"},
    Route{"/v1/models"},
    Route{"/v1/completions", complete_text},
    Route{"/v1/chat/completions", complete_chat},
    Route{"/v1/embeddings", embed},
    Route{"/v1/audio/transcriptions", transcribe, true},
    Route{"/v1/audio/translations", translate_audio, true},
    Route{"/v1/translate", translate_text},
};

const Route* route_of(std::string_view path) {
  const auto* found =
      std::ranges::find(routes, path.starts_with(one_model) ? "/v1/models" : path, &Route::path);
  return found == routes.end() ? nullptr : found;
}

// Returns the status. An error after the first event is the last event.
int run(const Route& route, Call& call) {
  int status = 200;
  try {
    route.run(call);
  } catch (...) {
    Response response = response_for(std::current_exception());
    status = response.status;
    if (call.has_sent_events) {
      call.reply.send_event(std::move(response.body));
    } else {
      call.reply.send(std::move(response));
    }
  }
  if (call.has_sent_events) call.reply.end_events();
  return status;
}

}  // namespace

Api::Api(const Settings& settings, bool is_loopback)
    : settings_(settings),
      is_loopback_(is_loopback),
      started_(std::time(nullptr)),
      models_(settings),
      workers_(settings.limits.active, settings.limits.queued) {}

int64_t Api::admit(const Request& head) {
  if (head.path != "/health") check_access(head, settings_.api_key, is_loopback_);
  const Route* route = route_of(head.path);
  if (route == nullptr) {
    std::string message = fmt::format("there is no route {}; the routes are", shown(head.path));
    for (const Route& known : routes) message.append(" ").append(known.path);
    throw ApiError(404, message, "", "unknown_url");
  }
  const std::string_view method = route->run != nullptr ? "POST" : "GET";
  if (head.method != method && (head.method != "HEAD" || method != "GET")) {
    throw ApiError(405,
                   fmt::format("{} takes {}, not {}", route->path, method, shown(head.method)));
  }
  if (route->run == nullptr) return 0;
  require_room();
  const int64_t most = settings_.limits.body_bytes;
  return route->takes_file ? most : std::min(most, Limits::json_bytes);
}

void Api::require_room() {
  if (workers_.has_room()) return;
  const Limits& limits = settings_.limits;
  throw ApiError(429,
                 fmt::format("the server is full, with {} requests under way and {} waiting",
                             limits.active, limits.queued),
                 "", "queue_full");
}

void Api::answer(Request& request, const std::shared_ptr<Reply>& reply) {
  const Route& route = *route_of(request.path);
  if (route.run == nullptr) {
    reply->send(report(request));
    return count(request, 200);
  }
  require_room();
  std::string body = std::exchange(request.body, {});
  const auto own = std::make_shared<Request>(request);
  own->body = std::move(body);
  const auto work = [this, &route, own, reply, arrived = std::chrono::steady_clock::now()] {
    Call call{*own, settings_, models_, metrics_, *reply, arrived};
    count(*own, run(route, call));
    metrics_.observe(durations, {{"route", route.path}}, call.seconds());
  };
  const auto give_up = [this, own, reply] {
    if (!reply->client_left()) return false;
    count(*own, client_left_status);
    return true;
  };
  workers_.add({work, give_up});
}

void Api::count(const Request& request, int status) {
  const Route* route = route_of(request.path);
  metrics_.add(
      requests,
      {{"route", route != nullptr ? route->path : "other"}, {"status", std::to_string(status)}}, 1);
}

Response Api::report(const Request& request) {
  if (request.path == "/health") return {.body = R"({"status":"ok"})"};
  if (request.path == "/metrics") {
    const Workers::Load load = workers_.load();
    metrics_.set(active, static_cast<double>(load.active));
    metrics_.set(queued, static_cast<double>(load.queued));
    metrics_.set(memory, static_cast<double>(memory_usage({}).in_use));
    return {.body = metrics_.text(), .content_type = "text/plain; version=0.0.4; charset=utf-8"};
  }
  const auto describe = [&](const ServedModel& model) {
    return JsonText(Members{{"id", model.name},
                            {"object", "model"},
                            {"created", started_},
                            {"owned_by", "treadle"},
                            {"task", model.task}});
  };
  if (request.path.size() > one_model.size()) {
    return {.body = describe(models_.named(request.path.substr(one_model.size()))).str()};
  }
  std::vector<JsonText> all;
  std::ranges::transform(models_.all(), std::back_inserter(all), describe);
  return {.body = JsonText(Members{{"object", "list"}, {"data", all}}).str()};
}

}  // namespace treadle::server
