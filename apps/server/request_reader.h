#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "exchange.h"

namespace treadle::server {

// What a request's head says about the connection, and about the form of the answer.
struct Framing {
  bool takes_chunks = false;
  bool keeps_alive = false;
  bool omits_body = false;
  bool awaits_continue = false;
};

// Parses one HTTP/1.x request as its bytes arrive. It knows nothing of sockets.
class RequestReader {
 public:
  // Hears of the head before the body is read. It gives the most bytes that the body may have, or
  // throws to refuse the request.
  using Admit = std::function<int64_t(const Request& head)>;

  explicit RequestReader(Admit admit);
  RequestReader(const RequestReader&) = delete;
  RequestReader& operator=(const RequestReader&) = delete;
  ~RequestReader();

  // Takes what it can from the front of `input`: the head, or a part of the body. Returns false if
  // it needs more, or has the whole request. Throws an error 400, 413 or 431.
  bool read_some(std::string& input);

  bool has_begun() const;
  bool has_head() const;
  bool is_done() const;
  int64_t body_bytes() const { return body_bytes_; }
  // Both are empty until the head has come, and the body is until the request is done.
  Request& request() { return request_; }
  const Framing& framing() const { return framing_; }

 private:
  struct Parser;
  void take_head();
  void check_size(uint64_t bytes) const;

  Admit admit_;
  std::unique_ptr<Parser> parser_;
  Request request_;
  Framing framing_;
  int64_t body_limit_ = 0;
  int64_t body_bytes_ = 0;
};

// Such as "Not Found".
std::string reason_for(int status);

}  // namespace treadle::server
