// From values to places along an axis, and the ticks that label it.
#pragma once

#include <string>
#include <vector>

namespace warmstart::render {

enum class Spacing { kAuto, kLinear, kLog, kSymlog };

struct Tick {
  double value;
  std::string label;     // empty for a minor tick
  std::string exponent;  // raised after the label
};

class Scale {
 public:
  /// Covers the finite `values`, of which a log scale takes the positive ones. kAuto is linear
  /// unless they span decades: then log, or symmetric-log if some are not positive. `ends` are
  /// covered too, but have no say in that. `linear_below` is where a symmetric-log scale turns, or
  /// 0 to choose.
  Scale(std::vector<double> values, const std::vector<double>& ends, Spacing spacing,
        double linear_below = 0);

  [[nodiscard]] Spacing spacing() const { return spacing_; }
  [[nodiscard]] double linear_below() const { return linear_below_; }

  /// From 0 to 1 over the range, and held there outside it.
  [[nodiscard]] double place(double value) const;
  [[nodiscard]] double value_at(double place) const;
  [[nodiscard]] bool shows(double value) const;

  /// About `room` labelled ones at most. They are whole if all the values are.
  [[nodiscard]] std::vector<Tick> ticks(int room) const;

 private:
  [[nodiscard]] double forward(double value) const;
  [[nodiscard]] std::vector<Tick> even_ticks(int room) const;
  [[nodiscard]] std::vector<Tick> decade_ticks(int room) const;

  Spacing spacing_;
  double linear_below_ = 1;  // a power of ten, for kSymlog
  double low_ = 0;           // after forward()
  double high_ = 1;
  bool whole_ = false;
};

}  // namespace warmstart::render
