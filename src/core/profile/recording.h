#pragma once

#include <deque>
#include <map>
#include <string>

#include "core/profile/events.h"

namespace treadle::profile {

struct Total {
  int64_t calls = 0;
  Clock::duration time{};
  double operations = 0;
  double bytes = 0;
};

struct OpKey {
  std::string_view name;
  Shape weight;

  bool operator<(const OpKey& other) const;
};

struct StageTotals {
  Total whole;
  std::map<OpKey, Total> ops;
};

using Totals = std::map<std::string_view, StageTotals>;

// Holds the time in which no thread was in a stage, and the ops that ran outside one.
inline constexpr std::string_view no_stage = "other";

struct TraceEvent : Event {
  int thread = 0;  // counted from 1
  bool is_op = false;
};

struct Trace {
  Clock::time_point origin;
  std::deque<TraceEvent> events;
  int64_t dropped = 0;
};

std::string format_table(const Totals& totals, int64_t dropped_events);
std::string format_trace(const Trace& trace);

}  // namespace treadle::profile
