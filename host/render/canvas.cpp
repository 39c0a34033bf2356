#include "host/render/canvas.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "host/render/cell.hpp"

namespace warmstart::render {
namespace {

/// Where each UTF-8 character starts.
std::vector<std::size_t> letter_starts(const std::string& text) {
  std::vector<std::size_t> starts;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if ((static_cast<unsigned char>(text[i]) & 0xC0) != 0x80) starts.push_back(i);
  }
  return starts;
}

}  // namespace

double text_width(const std::string& text) {
  return 6.6 * static_cast<double>(letter_starts(text).size());
}

double widest(const std::vector<Tick>& ticks) {
  double width = 0;
  for (const Tick& tick : ticks)
    width = std::max(width, text_width(tick.label) + 0.75 * text_width(tick.exponent));
  return width;
}

std::string shortened(const std::string& text, std::size_t letters) {
  const std::vector<std::size_t> starts = letter_starts(text);
  if (starts.size() <= letters) return text;
  return text.substr(0, starts[letters / 3]) + "…" +
         text.substr(starts[starts.size() - 2 * letters / 3]);
}

void Canvas::line(double x1, double y1, double x2, double y2, const char* colour) {
  add(fmt::format(R"(<path d="M{:.1f} {:.1f}L{:.1f} {:.1f}" stroke="{}"/>)", x1, y1, x2, y2,
                  colour));
}

void Canvas::rectangle(const Box& box, const std::string& attributes) {
  add(fmt::format(R"(<rect x="{:.2f}" y="{:.2f}" width="{:.2f}" height="{:.2f}" {}/>)", box.left,
                  box.top, box.right - box.left, box.bottom - box.top, attributes));
}

void Canvas::text(double x, double y, const std::string& words, const char* anchor,
                  const std::string& exponent) {
  add(fmt::format(
      R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}{}</text>)", x, y + 4, anchor,
      escape_xml(words),
      exponent.empty() ? "" : R"(<tspan dy="-5" font-size="9">)" + exponent + "</tspan>"));
}

void Canvas::upright_text(double x, double y, const std::string& words) {
  add(fmt::format(
      R"svg(<text transform="translate({:.1f} {:.1f}) rotate(-90)" text-anchor="middle">{}</text>)svg",
      x + 4, y, escape_xml(shortened(words, 42))));
}

double Canvas::legend(double left, const std::vector<LegendEntry>& entries) {
  double x = left;
  double y = 12;
  for (const LegendEntry& entry : entries) {
    const std::string label = shortened(entry.label, 48);
    const double width = 26 + text_width(label);
    if (x > left && x + width > kWidth) {
      x = left;
      y += 17;
    }
    add(entry.sample(x + 10, y));
    text(x + 26, y, label, "start");
    x += width + 10;
  }
  return entries.empty() ? y : y + 13;
}

void Canvas::axes(const Box& box, const std::string& x_label, const std::vector<Tick>& x_ticks,
                  const std::string& y_label, const std::vector<Tick>& y_ticks) {
  rectangle(box, R"(fill="none" stroke="#222")");
  for (const Tick& tick : x_ticks) {
    const double x = box.x(tick.value);
    line(x, box.bottom, x, box.bottom + (tick.label.empty() ? 2 : 4.5), "#222");
    const double half = widest({tick}) / 2;
    if (!tick.label.empty())
      text(std::min(x, kWidth - half), box.bottom + 15, tick.label, "middle", tick.exponent);
  }
  for (const Tick& tick : y_ticks) {
    const double y = box.y(tick.value);
    line(box.left - (tick.label.empty() ? 2 : 4.5), y, box.left, y, "#222");
    if (!tick.label.empty()) text(box.left - 7, y, tick.label, "end", tick.exponent);
  }
  text(box.x(0.5), box.bottom + 33, shortened(x_label, 56), "middle");
  upright_text(11, box.y(0.5), y_label);
}

std::string Canvas::finish(double height, const std::string& title, double width) const {
  return fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" width="{0:.0f}" height="{1:.0f}" viewBox="0 0 {0:.0f} {1:.0f}" role="img" font-family="Helvetica, Arial, sans-serif" font-size="12" fill="#111">
<title>{2}</title>
<rect width="{0:.0f}" height="{1:.0f}" fill="#fff"/>
{3}</svg>
)",
      width, height, escape_xml(title), body_);
}

std::vector<Tick> placed_ticks(const Scale& scale, int room) {
  std::vector<Tick> ticks = scale.ticks(room);
  for (Tick& tick : ticks) tick.value = scale.place(tick.value);
  return ticks;
}

std::vector<Tick> named_ticks(const std::vector<std::string>& names, double length, bool across) {
  const auto count = static_cast<double>(names.size());
  std::vector<Tick> all;
  all.reserve(names.size());
  for (const std::string& name : names)
    all.push_back({(static_cast<double>(all.size()) + 0.5) / count, shortened(name, 15), ""});
  const auto stride =
      static_cast<std::size_t>(std::ceil(count * (across ? widest(all) + 8 : 18) / length));
  std::vector<Tick> ticks;
  for (std::size_t i = 0; i < all.size(); i += stride) ticks.push_back(all[i]);
  return ticks;
}

}  // namespace warmstart::render
