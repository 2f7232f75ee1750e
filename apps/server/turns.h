#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>

#include "exchange.h"

namespace treadle::server {

// The line for something that serves one request at a time, such as an Encoder.
class Turns {
 public:
  // A request's place in it.
  class Place {
   public:
    explicit Place(Turns& turns) : turns_(turns) {}
    Place(const Place&) = delete;
    Place& operator=(const Place&) = delete;
    ~Place();

    // Goes to the back, and waits to be first. Returns false if the client leaves meanwhile.
    bool wait(const Reply& reply);

   private:
    Turns& turns_;
  };

 private:
  std::mutex mutex_;
  std::condition_variable moved_;
  std::deque<const Place*> line_;
};

}  // namespace treadle::server
