#include "host/claims/lab.hpp"

#include <numbers>

#include "host/models/mixture/directions.hpp"
#include "host/models/mixture/reduction.hpp"

namespace warmstart::claims {
namespace {

double riemann_sum(const Problem& problem, double step,
                   const std::function<double(const Eigen::Vector2d&)>& f) {
  const Data& data = problem.data;
  const double decay = std::exp(-problem.loss.t_low);
  const double sigma = data.law == Law::kForward ? std::sqrt(1 - decay * decay) : 0;
  const Eigen::Vector2d along = data.basis.normalized();
  const Eigen::Vector2d across(-along(1), along(0));
  const double length = data.basis.norm();
  const double spread = sigma > 0 ? std::hypot(decay * length, sigma) : length;
  const auto reach = static_cast<int>(9 / step);
  double sum = 0;
  for (const double mean : data.means.reshaped()) {
    for (int i = -reach; i <= reach; ++i) {
      for (int j = -reach; j <= reach; ++j) {
        sum += std::exp(-step * step * (i * i + j * j) / 2) *
               f((decay * length * mean + spread * i * step) * along + sigma * j * step * across);
      }
    }
  }
  return sum * step * step / (2 * std::numbers::pi * static_cast<double>(data.means.rows()));
}

}  // namespace

Problem paper(double v, Law law, Index dim) {
  return {{Matrix::Constant(dim, 1, kTruth), Matrix{{kMean}, {-kMean}}, {}, law, {}, {}},
          {Matrix::Constant(dim, 1, v), Matrix{{kMean}}, {}, true},
          {.kind = LossKind::kTeacher, .t_low = kTime, .t_high = kTime}};
}

HessianResult Lab::exact(const Problem& problem, bool terms) const {
  return hessian(
      problem,
      {.method = Method::kExact, .precision = Precision::kDouble, .samples = 1, .terms = terms},
      run_);
}

TrainResult Lab::descend(const Problem& problem, const Descent& descent) const {
  return train(problem, descent, {.method = Method::kExact}, run_);
}

TrainResult Lab::minimize(const Problem& problem) const {
  Descent descent;
  descent.tolerance = 1e-300;  // 0 would ask for a fixed number of steps
  descent.predict_rate = false;
  return descend(problem, descent);
}

Figure Lab::error_at_minimum(const std::string& label, const Problem& problem) const {
  const std::vector<HistoryRow> history = minimize(problem).history;
  const double last = history.back().subspace_error.value();
  return {label, "", last, std::abs(last - history[history.size() / 2].subspace_error.value())};
}

Radius Lab::radius(const Problem& problem, const Vector& direction,
                   const RadiusSearch& search) const {
  const auto verdict_at = [&](double distance) {
    return verdict_without_symmetry(
        exact({problem.data, displaced(problem.model, distance * direction), problem.loss}));
  };
  return find_radius(verdict_at(0), search, verdict_at);
}

Figure figure_of(const std::string& label, const Interval& interval, const std::string& published) {
  return {label, published, interval.value, (interval.high.value() - interval.low.value()) / 2};
}

Figure expectation(const std::string& label, const Problem& problem,
                   const std::function<double(const Eigen::Vector2d&)>& f) {
  constexpr double kStep = 0.03;  // in standard deviations
  constexpr double kRounding = 1e-12;
  const double fine = riemann_sum(problem, kStep, f);
  return {label, "", fine,
          std::abs(fine - riemann_sum(problem, 2 * kStep, f)) + kRounding * std::abs(fine)};
}

Figure mean_least_eigenvalue(const std::string& label, const Problem& problem) {
  const double t = problem.loss.t_low;
  const double c = 1 / std::expm1(2 * t);
  const Matrix means = std::exp(-t) * with_both_signs(problem.model.means, problem.model.symmetric);
  const Eigen::Vector2d v = problem.model.basis;
  return expectation(label, problem, [&](const Eigen::Vector2d& x) {
    const double z = v.dot(x);
    Eigen::Array3d moments = Eigen::Array3d::Zero();
    for (const double m : means.reshaped())
      moments += std::exp(m * (z - m / 2)) * Eigen::Array3d(1, m, m * m);
    moments /= moments(0);
    const double g = moments(1) + c * z;
    const double j = moments(2) - moments(1) * moments(1) + c;
    const double half_trace = g * g + g * j * z + j * j * x.squaredNorm() * v.squaredNorm() / 2;
    const double determinant = std::pow(g * (g + j * z), 2);
    return half_trace - std::sqrt(std::max(0.0, half_trace * half_trace - determinant));
  });
}

}  // namespace warmstart::claims
