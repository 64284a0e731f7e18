#include "tune/profile.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "formats/json_text.hpp"
#include "tune/names.hpp"

namespace pestle::tune {
namespace {

JsonText describe(const Timing& timing, const Phase& phase) {
  return JsonText::object({{"name", timing.name},
                           {"shape", timing.shape},
                           {"calls", timing.calls},
                           {"seconds", timing.seconds},
                           {"bytes", timing.work.bytes},
                           {"flops", timing.work.float_operations},
                           {"integer_ops", timing.work.byte_operations},
                           {"percent_of_roofline", phase.percent_of_roofline(timing)},
                           {"bound", phase.roofline.bound_of(timing.work)}});
}

JsonText describe(const device::CopyTime& copies) {
  return JsonText::object({{"bytes", copies.bytes}, {"seconds", copies.seconds}});
}

}  // namespace

double Phase::seconds() const {
  double total = 0;
  for (const Timing& kernel : kernels) total += kernel.seconds;
  return total;
}

std::vector<Timing> Phase::operations() const {
  std::vector<Timing> all;
  for (const Timing& kernel : kernels) {
    const auto alike = std::ranges::find_if(
        all, [&](const Timing& each) { return each.name == kernel.name && each.shape == kernel.shape; });
    if (alike == all.end()) {
      all.push_back(kernel);
      continue;
    }
    alike->work += kernel.work;
    alike->seconds += kernel.seconds;
    ++alike->calls;
  }
  std::ranges::stable_sort(all, std::greater(), &Timing::seconds);
  return all;
}

double Phase::percent_of_roofline(const Timing& timing) const {
  return timing.seconds > 0 ? 100 * roofline.least_seconds(timing.work) / timing.seconds : 0;
}

std::string Phase::summary() const {
  double least = 0;
  for (const Timing& kernel : kernels) least += roofline.least_seconds(kernel.work);
  if (tokens == 0)
    return fmt::format("{}, {:.0f}% of the roofline.", with_prefix(seconds(), "s"), 100 * least / seconds());
  return fmt::format("{} token{}{} in {}: {:.0f} tok/s, {:.0f}% of the roofline.", tokens,
                     tokens == 1 ? "" : "s", depth == 0 ? "" : fmt::format(" after {}", depth),
                     with_prefix(seconds(), "s"), tokens / seconds(), 100 * least / seconds());
}

std::string Phase::limits() const {
  return fmt::format("Measured limits: {}, {} in fp32 and {} in {}.",
                     with_prefix(roofline.rates.bytes, "B/s"),
                     with_prefix(roofline.rates.float_operations, "FLOP/s"),
                     with_prefix(roofline.rates.byte_operations, "OP/s"), roofline.narrow_type);
}

std::string as_table(const Profile& profile) {
  constexpr auto columns = "{:>6} {:>8} {:>5} {:>8} {:>8} {:>8}  {:<10}  {:<17} {}\n";
  std::string text = fmt::format("isa {}, threads {}\n", profile.isa, profile.threads);
  for (const Phase& phase : profile.phases) {
    text += fmt::format("\n{}: {}\n{}\n", phase.name, phase.summary(), phase.limits());
    if (const auto& [up, down] = phase.copies; up.bytes > 0) {
      text += fmt::format("Copies: {} to the device in {}, and {} back in {}.\n", with_prefix(up.bytes, "B"),
                          with_prefix(up.seconds, "s"), with_prefix(down.bytes, "B"),
                          with_prefix(down.seconds, "s"));
    }
    text += fmt::format(columns, "share", "time", "calls", "bytes", "ops", "roofline", "bound", "result",
                        "operation");
    for (const Timing& each : phase.operations()) {
      text += fmt::format(columns, fmt::format("{:.1f}%", 100 * each.seconds / phase.seconds()),
                          with_prefix(each.seconds, "s"), each.calls, with_prefix(each.work.bytes, "B"),
                          with_prefix(each.work.operations(), ""),
                          fmt::format("{:.0f}%", phase.percent_of_roofline(each)),
                          phase.roofline.bound_of(each.work), each.shape, each.name);
    }
  }
  return text;
}

std::string as_json(const Profile& profile) {
  std::vector<JsonText> phases;
  for (const Phase& phase : profile.phases) {
    std::vector<JsonText> operations;
    for (const Timing& each : phase.operations()) operations.push_back(describe(each, phase));
    const Work& rates = phase.roofline.rates;
    phases.push_back(JsonText::object({{"name", phase.name},
                                       {"tokens", phase.tokens},
                                       {"depth", phase.depth},
                                       {"seconds", phase.seconds()},
                                       {"limit_gb_s", rates.bytes / 1e9},
                                       {"limit_gflops", rates.float_operations / 1e9},
                                       {"limit_gops", rates.byte_operations / 1e9},
                                       {"uploads", describe(phase.copies.uploads)},
                                       {"downloads", describe(phase.copies.downloads)},
                                       {"operations", JsonText::array(operations)}}));
  }
  return JsonText::object(
             {{"isa", profile.isa}, {"threads", profile.threads}, {"phases", JsonText::array(phases)}})
      .text();
}

std::string as_trace(const Profile& profile) {
  std::vector<JsonText> events{JsonText::object({{"name", "process_name"},
                                                 {"ph", "M"},
                                                 {"pid", 1},
                                                 {"args", JsonText::object({{"name", profile.model}})}})};
  // In whole nanoseconds, since a viewer drops a slice that rounding makes outlast its parent.
  const auto nanoseconds = [](const Timing& kernel) {
    return static_cast<std::int64_t>(kernel.seconds * 1e9);
  };
  const auto add = [&](const std::string& name, std::int64_t start, std::int64_t length,
                       const JsonText& details) {
    events.push_back(JsonText::object({{"name", name},
                                       {"ph", "X"},
                                       {"pid", 1},
                                       {"tid", 1},
                                       {"ts", start / 1e3},
                                       {"dur", length / 1e3},
                                       {"args", details}}));
  };
  std::int64_t now = 0;
  for (const Phase& phase : profile.phases) {
    std::int64_t length = 0;
    for (const Timing& kernel : phase.kernels) length += nanoseconds(kernel);
    add(phase.name, now, length, JsonText::object({{"tokens", phase.tokens}, {"depth", phase.depth}}));
    for (const Timing& kernel : phase.kernels) {
      add(kernel.name, now, nanoseconds(kernel), describe(kernel, phase));
      now += nanoseconds(kernel);
    }
  }
  return JsonText::object({{"traceEvents", JsonText::array(events)}}).text();
}

}  // namespace pestle::tune
