// Asio is slow to compile, so no other file includes it.

#include "http.h"

// clang-format off
#include <utility>  // Boost 1.74 forgets to include it
// clang-format on

#include <algorithm>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <csignal>
#include <optional>
#include <set>

#include "api.h"
#include "api_error.h"
#include "core/errors.h"
#include "core/log.h"
#include "request_reader.h"

namespace treadle::server {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;
using std::chrono::seconds;
using Clock = std::chrono::steady_clock;

// Closing a socket with unread input resets it, and the client may then lose the response.
constexpr seconds linger_time{10};
constexpr auto accept_pause = std::chrono::milliseconds(100);

}  // namespace

struct HttpServer::Listener {
  explicit Listener(const Settings& settings);

  void accept();
  void drain();
  void drop_slow_readers(const Connection& spared);
  void forget(const std::shared_ptr<Connection>& connection);

  const Limits& limits;
  asio::io_context context;
  tcp::acceptor acceptor{context};
  asio::steady_timer timer{context};
  Api* api = nullptr;
  std::set<std::shared_ptr<Connection>> connections;
  int64_t held_bytes = 0;  // of requests that are arriving or being answered
  int64_t unsent_bytes = 0;
  bool draining = false;
};

// It reads all the time, also while it answers, since that is how it sees its client leave.
class HttpServer::Connection final : public Reply, public std::enable_shared_from_this<Connection> {
 public:
  Connection(Listener& listener, tcp::socket socket)
      : listener_(listener), socket_(std::move(socket)), timer_(listener.context) {}

  void start() {
    error_code ignored;
    socket_.set_option(tcp::no_delay(true), ignored);
    await_request();
    if (std::ssize(listener_.connections) > Limits::connections) {
      refuse(
          ApiError(429, fmt::format("the server has {} connections already", Limits::connections))
              .response());
    }
  }

  void drain() {
    keeps_alive_ = false;
    if (is_idle()) close();
    if (state_ == State::lingering) expire_at(Clock::now() + seconds(1));
  }

  void close() {
    if (left_.exchange(true)) return;
    error_code ignored;
    socket_.close(ignored);
    timer_.cancel();
    release_body();
    listener_.unsent_bytes -= unsent();
    listener_.forget(shared_from_this());
  }

  int64_t unsent() const { return static_cast<int64_t>(sending_.size() - sent_ + output_.size()); }

  void send(Response response) override {
    post([this, response = std::move(response)] { respond(response); });
  }

  void send_event(std::string data) override {
    post([this, data = std::move(data)] {
      if (!std::exchange(streams_, true)) {
        keeps_alive_ = keeps_alive_ && takes_chunks();
        write(head(200, "text/event-stream") + "Cache-Control: no-cache\r\n" +
              (takes_chunks() ? "Transfer-Encoding: chunked\r\n\r\n" : "\r\n"));
      }
      write_chunk("data: " + data + "\n\n");
    });
  }

  void end_events() override {
    post([this] {
      state_ = State::flushing;
      write_chunk("");
    });
  }

  bool client_left() const override { return left_; }

 private:
  enum class State { receiving, answering, flushing, lingering };

  void post(std::function<void()> work) {
    asio::post(listener_.context, [self = shared_from_this(), work = std::move(work)] {
      if (!self->left_) work();
    });
  }

  bool is_idle() const {
    return state_ == State::receiving && input_.empty() && !reader_->has_begun();
  }
  bool takes_chunks() const { return reader_->framing().takes_chunks; }

  void await_request() {
    state_ = State::receiving;
    streams_ = false;
    reader_.emplace([this](const Request& head) { return listener_.api->admit(head); });
    began_ = Clock::now();
    parse();
    read();
  }

  void read() {
    if (reading_ || left_) return;
    reading_ = true;
    socket_.async_read_some(asio::buffer(buffer_),
                            [this, self = shared_from_this()](error_code error, size_t count) {
                              reading_ = false;
                              if (error || left_) return close();
                              receive(count);
                              read();
                            });
  }

  void receive(size_t count) {
    // A client that sends too much ahead of its turn must send it again on a new connection.
    if (state_ != State::receiving && input_.size() > buffer_.size()) keeps_alive_ = false;
    if (state_ == State::receiving || keeps_alive_) input_.append(buffer_.data(), count);
    if (state_ == State::receiving) parse();
  }

  void parse() {
    try {
      while (parse_some()) {
      }
      if (reader_->is_done()) return dispatch();
      expire_at(began_ + timeout() + seconds(held_ / Limits::least_bytes_per_second));
    } catch (...) {
      refuse(response_for(std::current_exception()));
    }
  }

  bool parse_some() {
    const bool had_head = reader_->has_head();
    if (!reader_->read_some(input_)) return false;
    if (!had_head && reader_->has_head()) {
      keeps_alive_ = reader_->framing().keeps_alive && !listener_.draining;
      if (reader_->framing().awaits_continue) write("HTTP/1.1 100 Continue\r\n\r\n");
    }
    const int64_t size = reader_->body_bytes();
    listener_.held_bytes += size - std::exchange(held_, size);
    if (size > buffer_bytes &&
        listener_.held_bytes > Limits::held_bodies * listener_.limits.body_bytes) {
      throw ApiError(429, "the server holds too many uploads; try again later");
    }
    return true;
  }

  void dispatch() {
    state_ = State::answering;
    expire_at(Clock::time_point::max());
    listener_.api->answer(reader_->request(), shared_from_this());
  }

  // The rest of the request is never parsed, so no other can follow it.
  void refuse(const Response& response) {
    listener_.api->count(reader_->request(), response.status);
    keeps_alive_ = false;
    input_.clear();
    respond(response);
  }

  std::string head(int status, std::string_view content_type) const {
    return fmt::format(
        "HTTP/1.1 {} {}\r\nContent-Type: {}\r\nX-Content-Type-Options: nosniff\r\n{}", status,
        reason_for(status), content_type, keeps_alive_ ? "" : "Connection: close\r\n");
  }

  void respond(const Response& response) {
    state_ = State::flushing;
    write(fmt::format("{}{}Content-Length: {}\r\n\r\n{}",
                      head(response.status, response.content_type), response.headers,
                      response.body.size(), reader_->framing().omits_body ? "" : response.body));
  }

  void write_chunk(const std::string& bytes) {
    write(takes_chunks() ? fmt::format("{:x}\r\n{}\r\n", bytes.size(), bytes) : bytes);
  }

  void write(const std::string& bytes) {
    output_ += bytes;
    listener_.unsent_bytes += std::ssize(bytes);
    if (sending_.empty()) flush();
    if (unsent() > buffer_bytes) listener_.drop_slow_readers(*this);
  }

  void flush() {
    if (sent_ == sending_.size()) {
      sending_ = std::exchange(output_, {});
      sent_ = 0;
    }
    if (sending_.empty()) return flushed();
    if (state_ != State::receiving) expire_at(Clock::now() + timeout());
    socket_.async_write_some(asio::buffer(sending_) + sent_,
                             [this, self = shared_from_this()](error_code error, size_t count) {
                               if (error || left_) return close();
                               sent_ += count;
                               listener_.unsent_bytes -= static_cast<int64_t>(count);
                               flush();
                             });
  }

  void flushed() {
    if (state_ == State::answering) expire_at(Clock::time_point::max());
    if (state_ != State::flushing) return;
    release_body();
    if (keeps_alive_) return await_request();
    state_ = State::lingering;
    input_.clear();
    error_code ignored;
    socket_.shutdown(tcp::socket::shutdown_send, ignored);
    expire_at(Clock::now() + (listener_.draining ? seconds(1) : linger_time));
    read();
  }

  void release_body() {
    reader_.reset();
    listener_.held_bytes -= std::exchange(held_, 0);
  }

  seconds timeout() const { return seconds(listener_.limits.timeout_seconds); }

  void expire_at(Clock::time_point time) {
    timer_.expires_at(time);
    timer_.async_wait([this, self = shared_from_this()](error_code error) {
      if (error || left_ || timer_.expiry() > Clock::now()) return;
      if (state_ != State::receiving || is_idle()) return close();
      refuse(ApiError(408, "the request arrived too slowly").response());
    });
  }

  static constexpr int64_t buffer_bytes = 32 << 10;

  Listener& listener_;
  std::atomic<bool> left_ = false;
  // The rest is for the listener's thread.
  tcp::socket socket_;
  asio::steady_timer timer_;
  State state_ = State::receiving;
  Clock::time_point began_;

  std::array<char, buffer_bytes> buffer_{};
  bool reading_ = false;
  std::string input_;
  std::optional<RequestReader> reader_;  // until the answer is sent
  int64_t held_ = 0;

  bool keeps_alive_ = false;
  bool streams_ = false;
  std::string sending_;
  size_t sent_ = 0;
  std::string output_;  // what comes after that
};

HttpServer::Listener::Listener(const Settings& settings) : limits(settings.limits) {
  error_code error;
  const auto address =
      asio::ip::make_address(settings.host == "localhost" ? "127.0.0.1" : settings.host, error);
  if (error) {
    fail<ArgumentError>("--host: expected an IP address or localhost, not \"{}\"", settings.host);
  }
  const tcp::endpoint endpoint(address, static_cast<uint16_t>(settings.port));
  acceptor.open(endpoint.protocol(), error);
  if (!error) acceptor.set_option(tcp::acceptor::reuse_address(true), error);
  if (!error) acceptor.bind(endpoint, error);
  if (error) {
    fail<Error>("can't listen on {} port {}: {}{}", settings.host, settings.port, error.message(),
                error == asio::error::address_in_use ? "; choose another with --port" : "");
  }
}

void HttpServer::Listener::accept() {
  acceptor.async_accept([this](error_code error, tcp::socket socket) {
    if (draining) return;
    if (!error) {
      const auto connection = std::make_shared<Connection>(*this, std::move(socket));
      connections.insert(connection);
      connection->start();
      return accept();
    }
    // It may be out of file descriptors for a while.
    timer.expires_after(accept_pause);
    timer.async_wait([this](error_code /*cancelled*/) {
      if (!draining) accept();
    });
  });
}

void HttpServer::Listener::drain() {
  inform("stopping, once the requests under way are answered");
  draining = true;
  acceptor.close();
  timer.expires_after(seconds(connections.empty() ? 0 : limits.drain_seconds));
  timer.async_wait([this](error_code /*cancelled*/) {
    if (!connections.empty()) {
      warn("cut off {} connections after {} s", connections.size(), limits.drain_seconds);
    }
    for (const auto& connection : std::set(connections)) connection->close();
  });
  for (const auto& connection : std::set(connections)) connection->drain();
}

void HttpServer::Listener::drop_slow_readers(const Connection& spared) {
  const auto backlog = [&](const auto& other) {
    return other.get() == &spared ? 0 : other->unsent();
  };
  while (unsent_bytes - spared.unsent() > Limits::held_bodies * limits.body_bytes) {
    const std::shared_ptr<Connection> slowest = *std::ranges::max_element(connections, {}, backlog);
    slowest->close();
  }
}

void HttpServer::Listener::forget(const std::shared_ptr<Connection>& connection) {
  connections.erase(connection);
  if (draining && connections.empty()) timer.cancel();
}

HttpServer::HttpServer(const Settings& settings)
    : listener_(std::make_unique<Listener>(settings)) {}

HttpServer::~HttpServer() = default;

bool HttpServer::is_loopback() const {
  return listener_->acceptor.local_endpoint().address().is_loopback();
}

void HttpServer::run(Api& api) {
  Listener& listener = *listener_;
  listener.api = &api;
  asio::signal_set signals(listener.context, SIGTERM);
  signals.async_wait([&](error_code /*cancelled*/, int /*signal*/) { listener.drain(); });
  listener.acceptor.listen();
  listener.accept();
  const tcp::endpoint own = listener.acceptor.local_endpoint();
  const std::string host = own.address().to_string();
  inform("listening on http://{}:{}", own.address().is_v6() ? "[" + host + "]" : host, own.port());
  listener.context.run();
}

}  // namespace treadle::server
