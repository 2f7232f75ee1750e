#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "treadle/options.h"

namespace treadle::server {

struct NamedModel {
  std::string name;  // in requests
  std::string location;
};

// docs/limits.md states all of these.
struct Limits {
  int64_t body_bytes = int64_t{25} << 20;
  int tokens = 4096;  // new ones, for each choice
  int audio_seconds = 3600;
  int active = 64;  // requests
  int queued = 256;
  int timeout_seconds = 60;
  int drain_seconds = 30;

  static constexpr int64_t json_bytes = int64_t{4} << 20;
  static constexpr int head_bytes = 16 << 10;
  // Over all connections: so many of the largest body in requests, and as much in unread answers.
  static constexpr int held_bodies = 10;
  static constexpr int connections = 900;
  static constexpr int64_t least_bytes_per_second = 10 << 10;
  static constexpr int choices = 64;  // prompts × n × beams
  static constexpr int texts = 2048;
  static constexpr int stops = 16;
  static constexpr int beams = 16;
  static constexpr int log_probs = 20;
  static constexpr int log_prob_entries = 500'000;  // in one answer
  static constexpr int biases = 300;
  static constexpr int prompt_bytes_per_position = 32;
  static constexpr int translation_bytes = 128 << 10;
  static constexpr int translation_prompt_bytes = 1 << 10;
  static constexpr int form_fields = 32;
};

struct Settings {
  std::vector<NamedModel> models;
  std::vector<std::string> devices;  // each holds a replica of every model
  ModelOptions options;
  std::string host = "127.0.0.1";
  int port = 8000;      // 0 takes a free one
  std::string api_key;  // none if empty
  bool reuse_prefix = true;
  bool prompt_lookup = false;
  Limits limits;
};

}  // namespace treadle::server
