// Figures as SVG that needs no style sheet, script or font file.
#pragma once

#include <string>
#include <vector>

#include "host/render/scale.hpp"

namespace warmstart::render {

struct Axis {
  std::string label;
  Spacing spacing = Spacing::kAuto;
  std::vector<std::string> names = {};  // if any, the values are 0, 1, ... and stand for these
  double linear_below = 0;              // as for Scale
};

enum class Mark { kLine, kDashed, kPoints, kMarkedLine, kCloud, kBars };

/// NaN leaves a gap. Bars reach from `low` to `high` along x.
struct Series {
  std::string label;
  Mark mark = Mark::kLine;
  int colour = 0;  // kGuide, or from 0 up
  std::vector<double> x = {}, y = {}, low = {}, high = {};

  static constexpr int kGuide = -1;

  /// As "#RRGGBB".
  [[nodiscard]] const char* shade() const;

  void add(double at, double value);
  void add(double at, double value, double from, double to);
};

struct Plot {
  Axis x, y;
  std::vector<Series> series = {};
  bool zero_line = false;

  /// Whether no series has a point.
  [[nodiscard]] bool empty() const;

  /// What a caption may speak of: some point with two different ends, and some point of this kind.
  [[nodiscard]] bool has_bands() const;
  [[nodiscard]] bool draws(Mark mark) const;

  /// Of the x axis if `across`, and else of the y axis.
  [[nodiscard]] Scale scale(bool across) const;

  /// A log axis has no place for an interval's end at 0, and the band would fill the plot. Such an
  /// interval keeps its upper part, and gets a mark at the foot of the plot.
  void mark_ends_at_zero();

  [[nodiscard]] std::string svg() const;
};

enum class Region { kOutside, kInside, kUnsure };

/// Cells of one size, row by row from the bottom.
struct HeatMap {
  std::string x_label, y_label, value_label;
  std::vector<std::string> columns, rows;
  std::vector<double> values;
  std::vector<Region> regions = {};  // if any, the colours part at zero
  std::string inside = {}, unsure = {};

  [[nodiscard]] Scale scale() const;  // of the colours
  [[nodiscard]] std::string svg() const;
};

/// A PNG file, enlarged without smoothing, with a label beside each of as many equal rows.
struct Picture {
  std::string png;
  std::vector<std::string> labels;

  [[nodiscard]] std::string svg() const;
};

}  // namespace warmstart::render
