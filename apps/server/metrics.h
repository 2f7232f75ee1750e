#pragma once

#include <initializer_list>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

namespace treadle::server {

struct Metric {
  std::string_view name;
  std::string_view type;
  std::string_view help;
};

// Figures in Prometheus's text format. Thread-safe. Labels must come from a small fixed set, and
// never from a client.
class Metrics {
 public:
  using Labels = std::initializer_list<std::pair<std::string_view, std::string_view>>;

  void add(const Metric& counter, Labels labels, double amount);
  void set(const Metric& gauge, double value);
  void observe(const Metric& histogram, Labels labels, double seconds);
  std::string text() const;

 private:
  struct Family {
    Metric metric;
    // By their labels. A histogram has a count for each bucket, and then its sum.
    std::map<std::string, std::vector<double>> series;
  };
  std::vector<double>& series(const Metric& metric, Labels labels, size_t size);

  mutable std::mutex mutex_;
  std::map<std::string_view, Family> families_;
};

}  // namespace treadle::server
