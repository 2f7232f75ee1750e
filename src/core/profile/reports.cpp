// A recording as a table, and as a trace.

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "core/profile/recording.h"
#include "treadle/profiler.h"

namespace treadle::profile {
namespace {

double microseconds(Clock::duration time) {
  return std::chrono::duration<double, std::micro>(time).count();
}

// Blank where there is nothing to divide.
std::string ratio(double amount, double divisor) {
  return amount > 0 && divisor > 0 ? fmt::format("{:.1f}", amount / divisor) : "";
}

std::string line_of(std::string_view label, const Total& total, Clock::duration whole) {
  const double time = microseconds(total.time);
  std::string line = fmt::format(
      "{:<30} {:>8} {:>11.2f} {:>7} {:>10} {:>7} {:>6}", label,
      total.calls > 0 ? std::to_string(total.calls) : "", time / 1e3,
      ratio(100 * time, microseconds(whole)), ratio(time, static_cast<double>(total.calls)),
      ratio(total.operations, time * 1e3), ratio(total.bytes, time * 1e3));
  line.erase(line.find_last_not_of(' ') + 1);
  return line + "\n";
}

Clock::duration time_in_ops(const StageTotals& stage) {
  Clock::duration time{};
  for (const auto& [key, total] : stage.ops) time += total.time;
  return time;
}

// A stage that hasn't ended has only its ops' time.
Clock::duration time_of(const StageTotals& stage) {
  return std::max(stage.whole.time, time_in_ops(stage));
}

// Pointers to a map's entries, those that took longest first.
template <class Map, class Time>
auto longest_first(const Map& map, const Time& time) {
  std::vector<const typename Map::value_type*> entries;
  for (const auto& entry : map) entries.push_back(&entry);
  std::ranges::sort(entries, {}, [&](const auto* entry) { return -time(entry->second); });
  return entries;
}

std::string lines_of(std::string_view name, const StageTotals& stage, Clock::duration whole) {
  std::string lines = line_of(name, {stage.whole.calls, time_of(stage)}, whole);
  if (stage.ops.empty()) return lines;
  for (const auto* op : longest_first(stage.ops, [](const Total& total) { return total.time; })) {
    const auto& [op_name, weight] = op->first;
    lines += line_of(fmt::format("  {} {}", op_name, weight.rank() > 0 ? to_string(weight) : ""),
                     op->second, whole);
  }
  return lines + line_of("  outside ops", {.time = time_of(stage) - time_in_ops(stage)}, whole);
}

std::string heading(std::string_view title) {
  return fmt::format("{:<30} {:>8} {:>11} {:>7} {:>10} {:>7} {:>6}\n", title, "calls", "total ms",
                     "share %", "us a call", "GOP/s", "GB/s");
}

std::string arguments_of(const Event& op) {
  const Shape& weight = op.work.weight;
  return fmt::format(R"(,"args":{{"input":"{}","output":"{}"{}}})", to_string(op.input),
                     to_string(op.output),
                     weight.rank() > 0 ? fmt::format(R"(,"weight":"{}")", to_string(weight)) : "");
}

}  // namespace

std::string format_table(const Totals& totals, int64_t dropped_events) {
  std::string table;
  if (const auto load = totals.find(loading); load != totals.end()) {
    table = heading("Loading") + lines_of(loading, load->second, time_of(load->second)) + "\n";
  }
  Clock::duration running{};
  for (const auto& [name, stage] : totals) {
    if (name != loading) running += time_of(stage);
  }
  table += heading("Running");
  for (const auto* stage : longest_first(totals, time_of)) {
    if (stage->first != loading) table += lines_of(stage->first, stage->second, running);
  }
  table += line_of("total", {.time = running}, running);
  if (dropped_events > 0) {
    table += fmt::format("\nThe trace has the first {} events, and lacks the last {}.\n",
                         Profiler::max_events, dropped_events);
  }
  return table;
}

std::string format_trace(const Trace& trace) {
  std::string json = fmt::format(
      R"({{"otherData":{{"dropped_events":{}}},"traceEvents":[{})"
      R"({{"name":"process_name","ph":"M","pid":1,"tid":1,"args":{{"name":"treadle"}}}})",
      trace.dropped, '\n');
  for (const TraceEvent& event : trace.events) {
    json += ",\n";
    json += fmt::format(
        R"({{"name":"{}","cat":"{}","ph":"X","pid":1,"tid":{},"ts":{:.3f},"dur":{:.3f}{}}})",
        event.name, event.is_op ? "op" : "stage", event.thread,
        microseconds(event.begin - trace.origin), microseconds(event.end - event.begin),
        event.is_op ? arguments_of(event) : "");
  }
  json += "\n]}\n";
  return json;
}

}  // namespace treadle::profile
