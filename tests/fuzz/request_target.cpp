// The server, from a request's bytes to its answer, with no socket.

#include <atomic>
#include <future>

#include "core/errors.h"
#include "core/platform/environment.h"
#include "core/platform/files.h"
#include "formats/json.h"
#include "fuzz/targets.h"
#include "server/api.h"
#include "server/api_error.h"
#include "server/request_reader.h"

namespace treadle::fuzz {
namespace {

namespace fs = std::filesystem;
using server::Response;

// It leaves after a while, which ends a request that asks for much work.
class Client final : public server::Reply {
 public:
  // Of a stream, the last event that is JSON.
  Response wait() { return answer_.get_future().get(); }

  void send(Response response) override { answer_.set_value(std::move(response)); }
  void send_event(std::string data) override {
    if (data != "[DONE]") last_event_ = std::move(data);
  }
  void end_events() override { send({.body = last_event_}); }
  bool client_left() const override { return ++polls_ > 20; }

 private:
  std::promise<Response> answer_;
  std::string last_event_;
  mutable std::atomic<int> polls_ = 0;
};

fs::path write_fixture_model() {
  const fs::path fixture = TREADLE_SOURCE_DIR "/tests/fixtures/converted/version-1";
  const auto read = [&](const char* name) { return platform::read_file(fixture / name, 1 << 20); };
  return write_folder({{"config.json", read("config.json")},
                       {"tokenizer.json", read("tokenizer.json")},
                       {"model.safetensors", read("int8.safetensors")},
                       {"chat_template.jinja", "{{ messages[0].content + mood | default('') }}"}});
}

// The models in the folder TREADLE_FUZZ_MODELS, or else one that generates.
server::Settings make_settings() {
  server::Settings settings{.devices = {"cpu"},
                            .options = {.threads = 1},
                            .limits = {.tokens = 4, .audio_seconds = 2, .active = 1}};
  if (const auto models = platform::environment_variable("TREADLE_FUZZ_MODELS")) {
    for (const fs::directory_entry& entry : fs::directory_iterator(*models)) {
      settings.models.push_back({entry.path().filename(), entry.path()});
    }
  } else {
    settings.models.push_back({"chat", write_fixture_model()});
  }
  return settings;
}

// "head" lacks its last empty line. It gets a length unless it says how the body ends.
std::string request_of(const Files& files) {
  const std::string_view head = bytes_named(files, "head");
  const std::string_view body = bytes_named(files, "body");
  const bool is_framed = head.find("Content-Length") != std::string_view::npos ||
                         head.find("Transfer-Encoding") != std::string_view::npos;
  const std::string length = is_framed ? "" : fmt::format("Content-Length: {}\r\n", body.size());
  return fmt::format("{}{}\r\n{}", head, length, body);
}

Response answer(std::string input) {
  static const server::Settings settings = make_settings();
  static server::Api api(settings, /*is_loopback=*/true);
  const auto client = std::make_shared<Client>();
  try {
    server::RequestReader reader([](const server::Request& head) { return api.admit(head); });
    while (reader.read_some(input)) {
    }
    if (!reader.is_done()) throw server::ApiError(408, "the request never ends");
    api.answer(reader.request(), client);
  } catch (...) {
    return server::response_for(std::current_exception());
  }
  return client->wait();
}

Json parse_answer(const std::string& body) {
  try {
    return Json::parse(body, "the answer");
  } catch (const FormatError& error) {
    throw std::logic_error(error.what());
  }
}

}  // namespace

void fuzz_request(const Files& files) {
  const Response response = answer(request_of(files));
  if (response.content_type != "application/json") return;
  const Json error = parse_answer(response.body)["error"];
  if (error.is_null()) return;
  if (error["type"].as<std::string>() == "server_error") throw std::logic_error(response.body);
  fail<ArgumentError>("{} {}", response.status, error.dump());
}

}  // namespace treadle::fuzz
