#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "settings.h"
#include "treadle/encoder.h"
#include "treadle/generator.h"
#include "treadle/transcriber.h"
#include "treadle/translator.h"
#include "turns.h"

namespace treadle::server {

struct Replica {
  std::variant<Generator, Translator, Transcriber, Encoder> task;
  std::atomic<int> requests = 0;
  Turns turns;  // for an Encoder, which has no scheduler
};

// What a request can name: a model, or a model under one of its adapters.
struct ServedModel {
  std::string name;
  // These three are as in ModelInfo.
  std::string task;
  int64_t max_positions = 0;
  int64_t vocabulary_size = 0;
  std::string adapter;
  std::shared_ptr<std::deque<Replica>> replicas;
};

// A request's hold on the replica that had the fewest.
class Lease {
 public:
  explicit Lease(const ServedModel& model);
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease() { --replica_.requests; }

  const ServedModel& model() const { return model_; }
  Replica& replica() const { return replica_; }
  template <class Task>
  const Task& as() const {
    return std::get<Task>(replica_.task);
  }

 private:
  const ServedModel& model_;
  Replica& replica_;
};

// All are loaded at the start. A request's name is only ever compared with theirs.
class Models {
 public:
  explicit Models(const Settings& settings);

  const std::vector<ServedModel>& all() const { return models_; }
  // These throw an ApiError. With no name, there must be just one model for the task.
  const ServedModel& named(std::string_view name) const;
  Lease lease(const std::optional<std::string>& name, std::string_view task) const;

 private:
  std::vector<ServedModel> models_;
};

}  // namespace treadle::server
