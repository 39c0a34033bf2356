// Figures made of cells: heat maps and pictures.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <boost/archive/iterators/base64_from_binary.hpp>
#include <boost/archive/iterators/transform_width.hpp>
#include <boost/endian/conversion.hpp>
#include <cmath>
#include <stdexcept>

#include "host/render/canvas.hpp"
#include "host/render/figure.hpp"

namespace warmstart::render {
namespace {

using Ramp = std::array<int, 5>;

/// Orange through white to blue, and dark blue to yellow: both read well without red and green.
constexpr Ramp kParting{0xB34700, 0xF5B678, 0xF7F7F7, 0x8FC1E0, 0x1F6CAD};
constexpr Ramp kRising{0x00224E, 0x434E6C, 0x7D7C78, 0xBCAE6C, 0xFEE838};

std::string blend(const Ramp& ramp, double place) {
  const int stop = std::min(3, static_cast<int>(4 * place));
  std::string text = "#";
  for (const int shift : {16, 8, 0}) {
    const double level =
        std::lerp(ramp[stop] >> shift & 255, ramp[stop + 1] >> shift & 255, 4 * place - stop);
    text += fmt::format("{:02x}", std::lround(level));
  }
  return text;
}

/// At a place on the map's scale. A map with regions has white at zero.
std::string colour_at(const HeatMap& map, const Scale& scale, double place) {
  if (map.regions.empty()) return blend(kRising, place);
  const double zero = scale.place(0);
  return blend(kParting,
               std::clamp(0.5 + 0.5 * (place - zero) / std::max(zero, 1 - zero), 0.0, 1.0));
}

std::string solid(const std::string& colour) {
  return fmt::format(R"(fill="{}" shape-rendering="crispEdges")", colour);
}

std::string outline(const std::string& path) {
  return fmt::format(
      R"(<path d="{}" fill="none" stroke="#000" stroke-width="1.8" stroke-linecap="square"/>)",
      path);
}

std::string dot(double x, double y) {
  return fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="1.5"/>)", x, y);
}

/// Every so many rows and columns of a map that has more cells than a page can show.
HeatMap thinned(const HeatMap& map) {
  constexpr std::size_t kMost = 100;
  const std::size_t across = (map.columns.size() + kMost - 1) / kMost;
  const std::size_t up = (map.rows.size() + kMost - 1) / kMost;
  HeatMap thin{map.x_label, map.y_label, map.value_label, {}, {}, {}, {}, map.inside, map.unsure};
  for (std::size_t i = 0; i < map.rows.size(); i += up) {
    thin.rows.push_back(map.rows[i]);
    for (std::size_t j = 0; j < map.columns.size(); j += across) {
      if (i == 0) thin.columns.push_back(map.columns[j]);
      thin.values.push_back(map.values.at(i * map.columns.size() + j));
      if (!map.regions.empty()) thin.regions.push_back(map.regions.at(i * map.columns.size() + j));
    }
  }
  return thin;
}

void draw_cells(Canvas& canvas, const Box& box, const HeatMap& map, const Scale& scale) {
  const auto across = std::ssize(map.columns);
  const auto up = std::ssize(map.rows);
  const double width = (box.right - box.left) / static_cast<double>(across);
  const double height = (box.bottom - box.top) / static_cast<double>(up);
  const auto is = [&](Region region, std::ptrdiff_t i, std::ptrdiff_t j) {
    return !map.regions.empty() && i >= 0 && i < up && j >= 0 && j < across &&
           map.regions[i * across + j] == region;
  };
  std::string border;
  for (std::ptrdiff_t i = 0; i < up; ++i) {
    for (std::ptrdiff_t j = 0; j < across; ++j) {
      const double x = box.left + width * static_cast<double>(j);
      const double y = box.bottom - height * static_cast<double>(i + 1);
      const double value = map.values[i * across + j];
      canvas.rectangle(
          {x, y, x + width, y + height},
          solid(scale.shows(value) ? colour_at(map, scale, scale.place(value)) : "#bbbbbb"));
      if (is(Region::kUnsure, i, j)) canvas.add(dot(x + width / 2, y + height / 2));
      if (!is(Region::kInside, i, j)) continue;
      for (const int side : {0, 1}) {
        if (!is(Region::kInside, i, j + (side == 0 ? -1 : 1)))
          border += fmt::format("M{:.1f} {:.1f}v{:.1f}", x + side * width, y, height);
        if (!is(Region::kInside, i + (side == 0 ? 1 : -1), j))
          border += fmt::format("M{:.1f} {:.1f}h{:.1f}", x, y + side * height, width);
      }
    }
  }
  if (!border.empty()) canvas.add(outline(border));
}

void draw_colour_bar(Canvas& canvas, const Box& bar, const HeatMap& map, const Scale& scale,
                     const std::vector<Tick>& ticks) {
  constexpr int kSlices = 60;
  for (int i = 0; i < kSlices; ++i) {
    // Slices overlap, or rounding would leave gaps between them.
    canvas.rectangle({bar.left, bar.top, bar.right, bar.y(1.0 * i / kSlices)},
                     solid(colour_at(map, scale, (i + 0.5) / kSlices)));
  }
  canvas.rectangle(bar, R"(fill="none" stroke="#222")");
  for (const Tick& tick : ticks) {
    if (tick.label.empty()) continue;
    canvas.line(bar.right, bar.y(tick.value), bar.right + 3, bar.y(tick.value), "#222");
    canvas.text(bar.right + 6, bar.y(tick.value), tick.label, "start", tick.exponent);
  }
}

std::string base64(const std::string& bytes) {
  using namespace boost::archive::iterators;
  using Digit = base64_from_binary<transform_width<const char*, 6, 8>>;
  return std::string(Digit(bytes.data()), Digit(bytes.data() + bytes.size())) +
         std::string((3 - bytes.size() % 3) % 3, '=');
}

}  // namespace

std::string HeatMap::svg() const {
  constexpr double kHeight = 260;
  const HeatMap map = thinned(*this);
  const Scale colours = map.scale();
  const std::vector<Tick> y_ticks = named_ticks(map.rows, kHeight, false);
  const std::vector<Tick> bar_ticks = placed_ticks(colours, 8);
  Box box{30 + widest(y_ticks), 0, Canvas::kWidth - 52 - widest(bar_ticks), 0};

  std::vector<LegendEntry> entries;
  if (std::ranges::count(map.regions, Region::kInside) > 0)
    entries.push_back({inside, [](double x, double y) {
                         return outline(fmt::format("M{:.1f} {}h14v9h-14z", x - 5, y - 5));
                       }});
  if (std::ranges::count(map.regions, Region::kUnsure) > 0) entries.push_back({unsure, dot});
  if (std::ranges::any_of(map.values, [](double value) { return std::isnan(value); })) {
    entries.push_back({"no value", [](double x, double y) {
                         return fmt::format(R"(<path d="M{:.1f} {}h14v10h-14z" fill="#bbbbbb"/>)",
                                            x - 5, y - 5);
                       }});
  }
  Canvas canvas;
  box.top = canvas.legend(box.left, entries);
  box.bottom = box.top + kHeight;
  draw_cells(canvas, box, map, colours);
  canvas.axes(box, x_label, named_ticks(map.columns, box.right - box.left, true), y_label, y_ticks);
  draw_colour_bar(canvas, {box.right + 12, box.top, box.right + 24, box.bottom}, map, colours,
                  bar_ticks);
  canvas.upright_text(Canvas::kWidth - 11, box.y(0.5), value_label);
  return canvas.finish(box.bottom + 46,
                       fmt::format("{} over {} and {}", value_label, x_label, y_label));
}

Scale HeatMap::scale() const {
  const bool parting = !regions.empty();
  const Scale usual(values, parting ? std::vector{0.0} : std::vector<double>(), Spacing::kAuto);
  return parting && usual.spacing() == Spacing::kLog ? Scale(values, {0}, Spacing::kSymlog) : usual;
}

std::string Picture::svg() const {
  // The header has the width at byte 16, and the height after it.
  const auto* header = reinterpret_cast<const unsigned char*>(png.data());
  const double across =
      png.starts_with("\x89PNG") && png.size() > 24 ? boost::endian::load_big_u32(header + 16) : 0;
  if (across == 0) throw std::invalid_argument("a picture is not a PNG file");
  double left = 0;
  for (const std::string& label : labels) left = std::max(left, text_width(label) + 8);
  const double height = 560.0 * boost::endian::load_big_u32(header + 20) / across;
  Canvas canvas;
  canvas.add(fmt::format(
      R"(<image x="{:.1f}" width="560" height="{:.1f}" style="image-rendering:pixelated" xlink:href="data:image/png;base64,{}"/>)",
      left, height, base64(png)));
  for (std::size_t i = 0; i < labels.size(); ++i)
    canvas.text(left - 6,
                height * (static_cast<double>(i) + 0.5) / static_cast<double>(labels.size()),
                labels[i], "end");
  return canvas.finish(height, "Generated images", left + 560);
}

}  // namespace warmstart::render
