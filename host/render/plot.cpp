// Curves, points and bars on two axes.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "host/render/canvas.hpp"
#include "host/render/figure.hpp"

namespace warmstart::render {
namespace {

/// Each colour has its own shape too, for print.
std::string marker(const Series& series, double x, double y) {
  const std::array<const char*, 5> shapes{"m-3 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0",
                                          "m-2.7-2.7h5.4v5.4h-5.4z", "m0-3.8l3.5 6.2h-7z",
                                          "m0-3.8l3.8 3.8-3.8 3.8-3.8-3.8z", "m0 3.8l3.5-6.2h-7z"};
  return fmt::format("M{:.1f} {:.1f}{}", x, y, shapes[std::max(series.colour, 0) % shapes.size()]);
}

std::string filled(const Series& series, const std::string& path, double opacity = 1) {
  return fmt::format(R"(<path d="{}" fill="{}" fill-opacity="{}"/>)", path, series.shade(),
                     opacity);
}

std::string stroked(const Series& series, const std::string& path) {
  return fmt::format(
      R"(<path d="{}" fill="none" stroke="{}" stroke-width="1.6" stroke-linejoin="round"{}/>)",
      path, series.shade(), series.mark == Mark::kDashed ? R"( stroke-dasharray="5 3")" : "");
}

bool has_line(const Series& series) {
  return series.mark == Mark::kLine || series.mark == Mark::kDashed ||
         series.mark == Mark::kMarkedLine;
}

bool has_points(const Series& series) {
  return std::ranges::any_of(series.y, [](double y) { return std::isfinite(y); });
}

std::string legend_sample(const Series& series, double x, double y) {
  if (series.mark == Mark::kBars)
    return filled(series, fmt::format("M{:.1f} {}h14v10h-14z", x - 7, y - 5));
  std::string out =
      has_line(series) ? stroked(series, fmt::format("M{:.1f} {}h21", x - 10, y)) : "";
  if (series.mark != Mark::kLine && series.mark != Mark::kDashed)
    out += filled(series, marker(series, x, y));
  return out;
}

class Painter {
 public:
  Painter(Canvas& canvas, const Box& box, const Scale& x, const Scale& y)
      : canvas_(canvas), box_(box), x_(x), y_(y) {}

  void draw(const Series& series) {
    if (series.mark == Mark::kBars) return bars(series);
    for (const std::vector<std::size_t>& stretch : stretches(series)) {
      if (has_line(series) && stretch.size() > 1) {
        band(series, stretch);
        canvas_.add(stroked(series, "M" + through(series, series.y, stretch)));
      }
      if (!has_line(series) || stretch.size() == 1) whiskers(series, stretch);
      if (!has_line(series) || stretch.size() == 1 ||
          (series.mark == Mark::kMarkedLine && stretch.size() <= 40))
        points(series, stretch);
    }
  }

 private:
  [[nodiscard]] double across(double x) const { return box_.x(x_.place(x)); }
  [[nodiscard]] double up(double y) const { return box_.y(y_.place(y)); }

  static bool has_ends(const Series& series, std::size_t i) {
    return !series.low.empty() && std::isfinite(series.low[i] + series.high[i]);
  }

  /// The unbroken runs of points that can be drawn. Where several fall within half a pixel, only
  /// the first, the last, the lowest and the highest are kept.
  [[nodiscard]] std::vector<std::vector<std::size_t>> stretches(const Series& series) const {
    std::vector<std::vector<std::size_t>> found(1);
    const auto shown = [&](std::size_t i) {
      const bool cut = series.colour == Series::kGuide &&
                       (series.y[i] < y_.value_at(0) || series.y[i] > y_.value_at(1));
      return x_.shows(series.x[i]) && y_.shows(series.y[i]) && !cut;
    };
    for (std::size_t i = 0; i < series.x.size(); ++i) {
      if (!shown(i)) {
        if (!found.back().empty()) found.emplace_back();
        continue;
      }
      std::array<std::size_t, 4> kept{i, i, i, i};
      while (series.mark != Mark::kCloud && i + 1 < series.x.size() && shown(i + 1) &&
             std::abs(across(series.x[i + 1]) - across(series.x[kept[0]])) < 0.5) {
        kept[3] = ++i;
        if (series.y[i] < series.y[kept[1]]) kept[1] = i;
        if (series.y[i] > series.y[kept[2]]) kept[2] = i;
      }
      std::ranges::sort(kept);
      found.back().insert(found.back().end(), kept.begin(), std::unique(kept.begin(), kept.end()));
    }
    if (found.back().empty()) found.pop_back();
    return found;
  }

  [[nodiscard]] std::string through(const Series& series, const std::vector<double>& y,
                                    const std::vector<std::size_t>& stretch) const {
    std::string path;
    for (const std::size_t i : stretch)
      path += fmt::format("{:.1f} {:.1f} ", across(series.x[i]), up(y[i]));
    return path;
  }

  void band(const Series& series, std::vector<std::size_t> stretch) {
    std::erase_if(stretch, [&](std::size_t i) { return !has_ends(series, i); });
    if (stretch.empty()) return;
    const std::string lower = through(series, series.low, stretch);
    std::reverse(stretch.begin(), stretch.end());
    canvas_.add(filled(series, "M" + lower + through(series, series.high, stretch) + "z", 0.2));
  }

  void whiskers(const Series& series, const std::vector<std::size_t>& stretch) {
    std::string path;
    for (const std::size_t i : stretch) {
      if (!has_ends(series, i)) continue;
      path += fmt::format("M{:.1f} {:.1f}h8m-4 0V{:.1f}m-4 0h8", across(series.x[i]) - 4,
                          up(series.low[i]), up(series.high[i]));
    }
    if (!path.empty()) canvas_.add(stroked(series, path));
  }

  void points(const Series& series, const std::vector<std::size_t>& stretch) {
    std::string path;
    for (const std::size_t i : stretch) {
      const double x = across(series.x[i]);
      const double y = up(series.y[i]);
      path += series.mark == Mark::kCloud ? fmt::format("M{:.1f} {:.1f}h2v2h-2z", x - 1, y - 1)
                                          : marker(series, x, y);
    }
    canvas_.add(filled(series, path, series.mark == Mark::kCloud ? 0.6 : 1));
  }

  void bars(const Series& series) {
    std::string path;
    for (std::size_t i = 0; i < series.y.size(); ++i) {
      if (!(series.y[i] > 0)) continue;
      path += fmt::format("M{:.1f} {:.1f}V{:.1f}H{:.1f}V{:.1f}z", across(series.low[i]), up(0),
                          up(series.y[i]), across(series.high[i]) - 0.6, up(0));
    }
    canvas_.add(filled(series, path, 0.8));
  }

  Canvas& canvas_;
  const Box& box_;
  const Scale& x_;
  const Scale& y_;
};

std::string axis_label(const Axis& axis, const Scale& scale) {
  return scale.spacing() == Spacing::kSymlog ? axis.label + " (symmetric log)" : axis.label;
}

}  // namespace

/// Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
const char* Series::shade() const {
  const std::array<const char*, 7> colours{"#0072B2", "#D55E00", "#009E73", "#CC79A7",
                                           "#E69F00", "#56B4E9", "#000000"};
  return colour == kGuide ? "#666666" : colours[colour % colours.size()];
}

void Series::add(double at, double value) {
  x.push_back(at);
  y.push_back(value);
}

void Series::add(double at, double value, double from, double to) {
  add(at, value);
  low.push_back(from);
  high.push_back(to);
}

bool Plot::has_bands() const {
  return std::ranges::any_of(series, [](const Series& one) {
    for (std::size_t i = 0; i < one.low.size(); ++i) {
      if (one.low[i] < one.high[i]) return true;
    }
    return false;
  });
}

bool Plot::draws(Mark mark) const {
  return std::ranges::any_of(
      series, [&](const Series& one) { return one.mark == mark && has_points(one); });
}

bool Plot::empty() const { return std::ranges::none_of(series, has_points); }

Scale Plot::scale(bool across) const {
  const Axis& axis = across ? x : y;
  std::vector<double> values;
  std::vector<double> ends;
  if (!across && zero_line) ends.push_back(0);
  for (const Series& each : series) {
    // A guide is cut off where it leaves the data.
    if (each.colour == Series::kGuide) continue;
    for (std::size_t i = 0; i < each.y.size(); ++i) {
      if (std::isfinite(each.y[i])) values.push_back(across ? each.x[i] : each.y[i]);
    }
    if (across != (each.mark == Mark::kBars)) continue;
    ends.insert(ends.end(), each.low.begin(), each.low.end());
    ends.insert(ends.end(), each.high.begin(), each.high.end());
  }
  if (!axis.names.empty())
    return {{-0.4, static_cast<double>(axis.names.size()) - 0.6}, {}, Spacing::kLinear};
  const Scale usual(values, ends, axis.spacing, axis.linear_below);
  const bool needs_zero = !across && zero_line && usual.spacing() == Spacing::kLog;
  return needs_zero ? Scale(values, ends, Spacing::kSymlog) : usual;
}

void Plot::mark_ends_at_zero() {
  const Scale across = scale(true);
  const Scale up = scale(false);
  if (up.spacing() != Spacing::kLog) return;
  std::map<long, double> places;  // a mark's width apart
  for (Series& each : series) {
    for (std::size_t i = 0; i < each.low.size() && each.mark != Mark::kBars; ++i) {
      if (!(each.low[i] <= 0 && up.shows(each.y[i]) && across.shows(each.x[i]))) continue;
      each.low[i] = each.y[i];
      places.emplace(std::lround(50 * across.place(each.x[i])), each.x[i]);
    }
  }
  if (places.empty()) return;
  Series& marks = series.emplace_back(Series{"interval reaches 0", Mark::kPoints, Series::kGuide});
  for (const auto& place : places) marks.add(place.second, up.value_at(0.015));
}

std::string Plot::svg() const {
  const Scale across = scale(true);
  const Scale up = scale(false);
  const std::vector<Tick> y_ticks = placed_ticks(up, 7);
  Box box{30 + widest(y_ticks), 0, Canvas::kWidth - 12, 0};
  std::vector<Tick> x_ticks = placed_ticks(across, widest(across.ticks(8)) > 40 ? 5 : 8);
  if (!x.names.empty()) {
    x_ticks = named_ticks(x.names, box.right - box.left, true);
    for (Tick& tick : x_ticks)
      tick.value = across.place(tick.value * static_cast<double>(x.names.size()) - 0.5);
  }

  Canvas canvas;
  std::vector<LegendEntry> entries;
  for (const Series& each : series) {
    if (each.label.empty() || !has_points(each)) continue;
    entries.push_back(
        {each.label, [&each](double at, double level) { return legend_sample(each, at, level); }});
  }
  box.top = canvas.legend(box.left, entries);
  box.bottom = box.top + 240;
  for (const Tick& tick : y_ticks) {
    if (!tick.label.empty())
      canvas.line(box.left, box.y(tick.value), box.right, box.y(tick.value), "#e8e8e8");
  }
  if (zero_line) canvas.line(box.left, box.y(up.place(0)), box.right, box.y(up.place(0)), "#222");
  Painter painter(canvas, box, across, up);
  for (const Series& each : series) painter.draw(each);
  canvas.axes(box, axis_label(x, across), x_ticks, axis_label(y, up), y_ticks);
  return canvas.finish(box.bottom + 46, y.label + " against " + x.label);
}

}  // namespace warmstart::render
