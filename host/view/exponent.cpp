#include "host/view/exponent.hpp"

#include <cmath>

#include "host/numerics/linalg.hpp"

namespace warmstart::view {

namespace {

constexpr const char* kNoPowerLaw = " Curves that follow no power law are left out.";

}  // namespace

Table exponent_table(const std::string& name, bool banded) {
  return {
      name,
      std::string("The slope of each curve on log scales, over all its n. ") +
          (banded ? "Brackets are 95% intervals." : "An interval needs several draws of the data."),
      {"curve", "from n", "to n", "exponent"}};
}

/// The points of a curve share their draws, so their errors may agree but seldom oppose each other.
/// The errors on each side of the mean ln n are therefore added, and the two sums added as squares.
void add_exponent(Table& table, const std::string& label, const Series& curve, bool banded) {
  const Index count = std::ranges::count_if(curve.x, [](double n) { return n > 0; });
  const auto logs = [&](const std::vector<double>& values) -> Vector {
    if (values.size() != curve.x.size()) return Vector::Constant(count, NAN);
    return Vector::Map(values.data(), std::ssize(values)).tail(count).array().log();
  };
  const Vector y = logs(curve.y);
  if (count < 3 || !y.allFinite()) return;
  Vector weights = logs(curve.x);
  weights.array() -= weights.mean();
  weights /= weights.squaredNorm();
  const double slope = weights.dot(y);
  const Vector early = (-weights).cwiseMax(0);
  const Vector late = weights.cwiseMax(0);
  const Vector below = y - logs(curve.low);
  const Vector above = logs(curve.high) - y;
  const double low = slope - std::hypot(early.dot(above), late.dot(below));
  const double high = slope + std::hypot(early.dot(below), late.dot(above));
  // A point must lie near the line, or its band must reach near it.
  constexpr double kMostMisfit = 0.4;
  constexpr double kRoundingFall = 25;
  const Eigen::ArrayXd misfit =
      y.array() - y.mean() - slope * weights.array() / weights.squaredNorm();
  const auto known = [](const Vector& margin) -> Eigen::ArrayXd {
    return margin.array().isFinite().select(margin, 0);
  };
  if ((misfit > known(below) + kMostMisfit || -misfit > known(above) + kMostMisfit).any() ||
      y.maxCoeff() - y.minCoeff() > kRoundingFall) {
    table.caption += table.caption.ends_with(kNoPowerLaw) ? "" : kNoPowerLaw;
    return;
  }
  table.rows.push_back({label, Cell::number(curve.x.end()[-count], 6),
                        Cell::number(curve.x.back(), 6),
                        banded && std::isfinite(high - low) ? Cell::interval(slope, low, high)
                                                            : Cell::number(slope, 2)});
}

}  // namespace warmstart::view
