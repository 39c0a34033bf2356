// What every kind of figure draws with. Lengths are pixels, from the top left.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "host/render/scale.hpp"

namespace warmstart::render {

struct Box {
  double left, top, right, bottom;

  [[nodiscard]] double x(double place) const { return left + place * (right - left); }
  [[nodiscard]] double y(double place) const { return bottom + place * (top - bottom); }
};

struct LegendEntry {
  std::string label;
  std::function<std::string(double x, double y)> sample;  // SVG around its centre
};

/// A guess, since the reader's fonts are unknown.
double text_width(const std::string& text);
double widest(const std::vector<Tick>& ticks);

/// Cut in the middle, where long names differ least.
std::string shortened(const std::string& text, std::size_t letters);

class Canvas {
 public:
  static constexpr double kWidth = 460;

  void add(const std::string& element) { body_ += element + "\n"; }
  void line(double x1, double y1, double x2, double y2, const char* colour);
  void rectangle(const Box& box, const std::string& attributes);

  /// `y` is the text's middle, and `anchor` is "start", "middle" or "end".
  void text(double x, double y, const std::string& words, const char* anchor,
            const std::string& exponent = "");
  void upright_text(double x, double y, const std::string& words);

  /// Fills rows from the top, and returns where they end.
  double legend(double left, const std::vector<LegendEntry>& entries);

  /// The border, labels and ticks. A tick's value is its place, from 0 to 1.
  void axes(const Box& box, const std::string& x_label, const std::vector<Tick>& x_ticks,
            const std::string& y_label, const std::vector<Tick>& y_ticks);

  [[nodiscard]] std::string finish(double height, const std::string& title,
                                   double width = kWidth) const;

 private:
  std::string body_;
};

/// The scale's ticks at their places.
std::vector<Tick> placed_ticks(const Scale& scale, int room);

/// For equal cells: as many of the names as fit in `length`, side by side or one above another.
std::vector<Tick> named_ticks(const std::vector<std::string>& names, double length, bool across);

}  // namespace warmstart::render
