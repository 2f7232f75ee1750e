#pragma once

#include <memory>

#include "settings.h"

namespace treadle::server {

class Api;

// HTTP/1.1 on one thread, which never waits for a client or a model.
class HttpServer {
 public:
  // Takes the address. `settings` must outlive the server.
  explicit HttpServer(const Settings& settings);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

  bool is_loopback() const;
  // Until SIGTERM has come and every connection has ended.
  void run(Api& api);

 private:
  class Connection;
  struct Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace treadle::server
