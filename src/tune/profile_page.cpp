// A profile as one HTML page. It has no script: the plots are SVG, and their tips are titles.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "tune/names.hpp"
#include "tune/profile.hpp"

namespace pestle::tune {
namespace {

constexpr std::string_view style = R"(
:root { color-scheme: light dark; --faint: #8884 }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 64rem; margin: 2rem auto; padding: 0 1rem }
h1, td:last-child { overflow-wrap: anywhere }
h2 { margin: 2.5rem 0 0; text-transform: capitalize }
p { margin: .3rem 0 }
.scrolls { overflow-x: auto }
table { border-collapse: collapse; width: 100%; min-width: 52rem; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .5rem; border-bottom: 1px solid var(--faint); text-align: right; white-space: nowrap }
:is(th, td):nth-last-child(-n+3) { text-align: left }
td:last-child { white-space: normal }
i { display: inline-block; width: 1.5em; border-radius: 1em; color: #fff; font-style: normal; text-align: center }
svg { display: block; margin: .5rem 0; font-size: 12px; fill: currentColor }
.grid { stroke: var(--faint) }
.roof { fill: none; stroke: currentColor; stroke-width: 2 }
circle { fill-opacity: .85 }
.rank { fill: #fff; text-anchor: middle; pointer-events: none }
rect:hover, circle:hover { stroke: currentColor; stroke-width: 2 }
)";

// The plots' area, in a picture with room for the axes' labels.
constexpr double left = 80;
constexpr double right = 940;
constexpr double top = 20;
constexpr double bottom = 340;

std::string escape(std::string_view text) {
  std::string safe;
  for (const char c : text) {
    const bool is_markup = std::string_view("<>&\"'").find(c) != std::string_view::npos;
    safe += is_markup ? fmt::format("&#{};", int{c}) : std::string(1, c);
  }
  return safe;
}

std::string picture(std::string_view description, std::string_view content) {
  return fmt::format("<svg viewBox='0 0 960 390' role='img' aria-label='{}'>\n{}</svg>\n", description,
                     content);
}

std::string caption(double x, double y, std::string_view anchor, std::string_view text) {
  return fmt::format("<text x='{:.1f}' y='{:.1f}' text-anchor='{}'>{}</text>\n", x, y, anchor, text);
}

std::string vertical_tick(double x, std::string_view text) {
  return fmt::format("<path class='grid' d='M{:.1f} {}V{}'/>", x, top, bottom) +
         caption(x, bottom + 18, "middle", text);
}

std::string horizontal_tick(double y, std::string_view text) {
  return fmt::format("<path class='grid' d='M{} {:.1f}H{}'/>", left, y, right) +
         caption(left - 8, y + 4, "end", text);
}

/// Whole powers of ten, spread from `start` to `end`.
class LogAxis {
 public:
  LogAxis(const std::vector<double>& values, double start, double end)
      : first_(static_cast<int>(std::floor(std::log10(std::ranges::min(values) / 1.2)))),
        last_(static_cast<int>(std::ceil(std::log10(std::ranges::max(values) * 1.2)))),
        start_(start),
        end_(end) {}

  double least() const { return std::pow(10, first_); }
  double most() const { return std::pow(10, last_); }
  double operator()(double value) const {
    return std::lerp(start_, end_, (std::log10(value) - first_) / (last_ - first_));
  }

  std::string ticks(const auto& draw) const {
    std::string text;
    for (int power = first_; power <= last_; ++power)
      text += draw((*this)(std::pow(10, power)), std::pow(10, power));
    return text;
  }

 private:
  int first_;
  int last_;
  double start_;
  double end_;
};

class Page {
 public:
  explicit Page(const Profile& profile) : profile_(profile) {
    for (const Timing& each : profile.phases[0].operations())
      hues_.emplace(each.name, (210 + 137 * hues_.size()) % 360);
  }

  std::string text() const {
    std::string page = fmt::format(
        "<!doctype html>\n<html lang='en'><meta charset='utf-8'>\n"
        "<meta name='viewport' content='width=device-width, initial-scale=1'>\n"
        "<title>Profile of {0}</title>\n<style>{1}</style>\n<h1>Profile of {0}</h1>\n"
        "<p>Instruction set {2}; threads: {3}. No operation can be above the roof unless its values stay in "
        "a cache.</p>\n",
        escape(profile_.model), style, profile_.isa, profile_.threads);
    for (const Phase& phase : profile_.phases) {
      page += fmt::format("<h2>{}</h2>\n<p>{} {}</p>\n{}{}", phase.name, phase.summary(), phase.limits(),
                          roofline(phase), table(phase));
    }
    return page + fmt::format(
                      "<h2>Arena</h2>\n<p>{} in all, and at most {} in use at once. Each box is a kernel's "
                      "result, from "
                      "when it is written until it is last read.</p>\n{}</html>\n",
                      with_prefix(static_cast<double>(profile_.arena.bytes), "B"),
                      with_prefix(static_cast<double>(most_live_bytes(profile_.lifetimes)), "B"),
                      arena_map());
  }

 private:
  std::string colour_of(const Timing& timing) const {
    return fmt::format("hsl({} 60% 42%)", hues_.at(timing.name));
  }

  std::string table(const Phase& phase) const {
    std::string rows;
    int rank = 0;
    for (const Timing& each : phase.operations()) {
      rows += fmt::format(
          "<tr><td><i "
          "style='background:{}'>{}</i><td>{:.1f}%<td>{}<td>{}<td>{}<td>{}<td>{:.0f}%<td>{}<td>{}<td>{}\n",
          colour_of(each), ++rank, 100 * each.seconds / phase.seconds(), with_prefix(each.seconds, "s"),
          each.calls, with_prefix(each.work.bytes, "B"), with_prefix(each.work.operations(), ""),
          phase.percent_of_roofline(each), phase.roofline.bound_of(each.work), each.shape, escape(each.name));
    }
    return fmt::format(
        "<div "
        "class='scrolls'><table>\n<tr><th><th>share<th>time<th>calls<th>bytes<th>ops<th>roofline<th>bound<th>"
        "result"
        "<th>operation\n{}</table></div>\n",
        rows);
  }

  std::string roofline(const Phase& phase) const {
    const std::vector<Timing> operations = phase.operations();
    const Work& limit = phase.roofline.rates;
    const auto can_plot = [&](const Timing& each) {
      return each.work.operations() > 0 && each.seconds > phase.seconds() / 1000;
    };
    std::vector<double> intensities{limit.float_operations / limit.bytes,
                                    limit.byte_operations / limit.bytes};
    std::vector<double> rates{limit.float_operations, limit.byte_operations};
    for (const Timing& each : operations) {
      if (!can_plot(each)) continue;
      intensities.push_back(each.work.operations() / each.work.bytes);
      rates.push_back(each.work.operations() / each.seconds);
    }
    const LogAxis x(intensities, left, right);
    const LogAxis y(rates, bottom, top);
    std::string svg =
        x.ticks([](double at, double value) { return vertical_tick(at, fmt::format("{:g}", value)); }) +
        y.ticks([](double at, double value) { return horizontal_tick(at, with_prefix(value, "OP/s")); }) +
        caption((left + right) / 2, bottom + 40, "middle", "operations for each byte");
    const double start = std::max(x.least(), y.least() / limit.bytes);
    for (const auto& [name, peak] :
         {std::pair{"fp32", limit.float_operations}, {phase.roofline.narrow_type, limit.byte_operations}}) {
      svg += fmt::format("<path class='roof' d='M{:.1f} {:.1f}L{:.1f} {:.1f}H{}'/>", x(start),
                         y(start * limit.bytes), x(peak / limit.bytes), y(peak), right) +
             caption(right - 4, y(peak) - 6, "end", name);
    }
    // The slowest are drawn last, on top.
    for (std::size_t rank = operations.size(); rank > 0; --rank) {
      if (const Timing& each = operations[rank - 1]; can_plot(each)) {
        svg += fmt::format(
            "<circle cx='{0:.1f}' cy='{1:.1f}' r='{2:.1f}' fill='{3}'><title>{4}, {5}: {6}</title></circle>"
            "<text class='rank' x='{0:.1f}' y='{1:.1f}' dy='4'>{7}</text>\n",
            x(each.work.operations() / each.work.bytes), y(each.work.operations() / each.seconds),
            std::max(8.0, 26 * std::sqrt(each.seconds / phase.seconds())), colour_of(each), escape(each.name),
            each.shape, with_prefix(each.seconds, "s"), rank);
      }
    }
    return picture("Roofline plot", svg);
  }

  std::string arena_map() const {
    const std::vector<Timing>& kernels = profile_.phases[0].kernels;
    const auto bytes = std::max(1.0, static_cast<double>(profile_.arena.bytes));
    const double width = (right - left) / kernels.size();
    const auto y = [&](double offset) { return std::lerp(bottom, top, offset / bytes); };
    std::string svg =
        caption((left + right) / 2, bottom + 40, "middle", "kernels, in the order in which they run");
    for (int part = 0; part <= 4; ++part) {
      const std::size_t kernel = kernels.size() * part / 4;
      svg += horizontal_tick(y(bytes * part / 4), with_prefix(bytes * part / 4, "B")) +
             vertical_tick(left + width * kernel, std::to_string(kernel));
    }
    for (std::size_t index = 0; index < kernels.size(); ++index) {
      const compiler::Lifetime& value = profile_.lifetimes[index];
      const auto size = static_cast<double>(value.bytes);
      svg += fmt::format(
          "<rect x='{:.2f}' y='{:.2f}' width='{:.2f}' height='{:.2f}' fill='{}'><title>{}: {}, "
          "{}</title></rect>\n",
          left + width * value.first, y(profile_.arena.offsets[index] + size),
          width * (value.last + 1 - value.first), y(0) - y(size), colour_of(kernels[index]), index,
          escape(kernels[index].name), with_prefix(size, "B"));
    }
    return picture("Map of the arena", svg);
  }

  const Profile& profile_;
  std::map<std::string, std::size_t> hues_;
};

}  // namespace

std::string as_html(const Profile& profile) { return Page(profile).text(); }

}  // namespace pestle::tune
