#pragma once

// What the routes know of HTTP.

#include <string>
#include <string_view>

namespace treadle::server {

// A header that is absent is empty.
struct Request {
  std::string method;
  std::string path;  // decoded, and without the query
  std::string host;
  std::string origin;
  std::string authorization;
  std::string content_type;
  std::string body;
};

struct Response {
  int status = 200;
  std::string body;
  std::string_view content_type = "application/json";
  std::string_view headers;  // further ones, each with its line end
};

// Takes one response, or server-sent events and then their end. Any thread may call it, and no call
// waits for the client.
class Reply {
 public:
  virtual void send(Response response) = 0;
  // `data` is one line.
  virtual void send_event(std::string data) = 0;
  virtual void end_events() = 0;
  virtual bool client_left() const = 0;

 protected:
  ~Reply() = default;
};

}  // namespace treadle::server
