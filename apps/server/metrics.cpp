#include "metrics.h"

#include <fmt/core.h>

#include <array>
#include <cmath>

namespace treadle::server {
namespace {

constexpr std::array buckets{0.005, 0.01, 0.025, 0.05, 0.1,  0.25,  0.5,
                             1.0,   2.5,  5.0,   10.0, 30.0, 120.0, HUGE_VAL};

std::string text_of(Metrics::Labels labels) {
  std::string text;
  for (const auto& [name, value] : labels) {
    text += fmt::format("{}{}=\"", text.empty() ? "" : ",", name);
    for (const char letter : value) {
      if (letter == '\\' || letter == '"' || letter == '\n') text += '\\';
      text += letter == '\n' ? 'n' : letter;
    }
    text += '"';
  }
  return text;
}

std::string histogram_text(std::string_view name, const std::string& labels,
                           const std::vector<double>& values) {
  std::string text;
  for (size_t index = 0; index < buckets.size(); ++index) {
    const std::string bound =
        std::isinf(buckets[index]) ? "+Inf" : fmt::format("{}", buckets[index]);
    text += fmt::format("{}_bucket{{{},le=\"{}\"}} {}\n", name, labels, bound, values[index]);
  }
  return text + fmt::format("{0}_sum{{{1}}} {2}\n{0}_count{{{1}}} {3}\n", name, labels,
                            values.back(), values[buckets.size() - 1]);
}

}  // namespace

std::vector<double>& Metrics::series(const Metric& metric, Labels labels, size_t size) {
  Family& family = families_.try_emplace(metric.name, Family{metric}).first->second;
  return family.series.try_emplace(text_of(labels), size).first->second;
}

void Metrics::add(const Metric& counter, Labels labels, double amount) {
  const std::lock_guard lock(mutex_);
  series(counter, labels, 1)[0] += amount;
}

void Metrics::set(const Metric& gauge, double value) {
  const std::lock_guard lock(mutex_);
  series(gauge, {}, 1)[0] = value;
}

void Metrics::observe(const Metric& histogram, Labels labels, double seconds) {
  const std::lock_guard lock(mutex_);
  std::vector<double>& values = series(histogram, labels, buckets.size() + 1);
  for (size_t index = 0; index < buckets.size(); ++index) {
    values[index] += seconds <= buckets[index] ? 1 : 0;
  }
  values.back() += seconds;
}

std::string Metrics::text() const {
  const std::lock_guard lock(mutex_);
  std::string text;
  for (const auto& [name, family] : families_) {
    text += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, family.metric.help,
                        family.metric.type);
    for (const auto& [labels, values] : family.series) {
      text += values.size() > 1 ? histogram_text(name, labels, values)
                                : fmt::format("{}{} {}\n", name,
                                              labels.empty() ? "" : "{" + labels + "}", values[0]);
    }
  }
  return text;
}

}  // namespace treadle::server
