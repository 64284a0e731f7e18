// Counts of the server's work, in Prometheus's text format.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "server/model_set.hpp"

namespace pestle::server {

class Metrics {
 public:
  struct Request {
    std::string_view route;  ///< One of a few constants, so that no client can add a series.
    int status = 0;
    double seconds = 0;
    std::optional<double> first_event_seconds;
  };
  void count(const Request& request);

  struct Gauges {
    std::int64_t connections = 0;
    std::uint64_t request_bytes = 0;
  };
  /// `models` is null until the server is ready.
  std::string render(const ModelSet* models, const Gauges& gauges) const;

 private:
  class Histogram {
   public:
    void add(double seconds);
    void render(std::string& text, std::string_view name, std::string_view route) const;

   private:
    static constexpr std::array bounds{0.005, 0.01, 0.025, 0.05, 0.1,  0.25, 0.5,
                                       1.0,   2.5,  5.0,   10.0, 30.0, 60.0, 300.0};
    std::array<std::int64_t, bounds.size()> at_most_{};
    std::int64_t count_ = 0;
    double sum_ = 0;
  };

  std::map<std::pair<std::string_view, int>, std::int64_t> requests_;
  std::map<std::string_view, Histogram> durations_;
  std::map<std::string_view, Histogram> first_events_;
};

}  // namespace pestle::server
