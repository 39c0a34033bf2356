#include "host/models/score/times.hpp"

#include <boost/math/special_functions/erf.hpp>
#include <cmath>
#include <numbers>
#include "host/bad_input.hpp"

namespace warmstart {
namespace {

using kernels::TimeLaw;

kernels::TimeWeight<double> weight_of(const Loss& loss) {
  switch (loss.weighting) {
    case Weighting::kNoise:
      return {.variance = 1};
    case Weighting::kDenoiser:
      return {.late_variance = 1};
    case Weighting::kV:
      return {.late = 1};
    case Weighting::kFlow:
      return {.late = 1, .late_cross = 2};
    case Weighting::kEdm:
      return {.variance = 1, .late_variance = 1 / (loss.sigma_data * loss.sigma_data)};
    default:
      return {};
  }
}

/// The inverse of TimeLaw::log_noise().
double time_of(double log_noise) {
  return std::fmax(log_noise, 0) + std::log1p(std::exp(-2 * std::abs(log_noise))) / 2;
}

/// Gauss-Legendre's nodes in [-1, 1], each with the inverse of its share of the mean.
std::vector<std::pair<double, double>> legendre_rule(double count) {
  const auto n = static_cast<unsigned>(std::ceil(count));
  const auto slope = [n](double x) {
    return n * (x * std::legendre(n, x) - std::legendre(n - 1, x)) / (x * x - 1);
  };
  std::vector<std::pair<double, double>> nodes;
  for (unsigned i = 0; i < n; ++i) {
    double x = std::cos(std::numbers::pi * (i + 0.75) / (n + 0.5));
    for (int newton = 0; newton < 6; ++newton) x -= std::legendre(n, x) / slope(x);
    nodes.emplace_back(x, (1 - x * x) * slope(x) * slope(x));
  }
  return nodes;
}

/// In ln t, where the terms in 1 / t are smooth.
std::vector<TimeNode> rule_in_log_time(const kernels::Job& job, double growth) {
  const double span = std::log1p((job.t_high - job.t_low) / job.t_low);
  std::vector<TimeNode> nodes;
  for (const auto& [x, divisor] : legendre_rule((6 + 2 * span) * growth)) {
    const double t = job.t_low * std::exp(span * (x + 1) / 2);
    nodes.push_back({t, job.times.kind == TimeLaw::kUniform
                            ? span / divisor * t / (job.t_high - job.t_low)
                            : 1 / divisor});
  }
  return nodes;
}

/// In ln(sigma / a), without the far tails. No integrand grows faster than the fourth power of
/// sigma / a or of its inverse, which moves the bulk by four variances.
std::vector<TimeNode> log_normal_rule(const kernels::Job& job, double growth) {
  const double mean = job.times.log_mean;
  const double deviation = job.times.log_deviation;
  const double reach = deviation * (9 + 4 * deviation);
  const double low = std::max(TimeLaw::log_noise(job.t_low), mean - reach);
  const double span = std::min(TimeLaw::log_noise(job.t_high), mean + reach) - low;
  const double mass =
      job.times.cut(job.t_low, job.t_high).inside * deviation * std::sqrt(2 * std::numbers::pi);
  std::vector<TimeNode> nodes;
  for (const auto& [x, divisor] : legendre_rule((6 + 2 * span + 2 * span / deviation) * growth)) {
    const double level = low + span * (x + 1) / 2;
    nodes.push_back(
        {time_of(level),
         span / divisor * std::exp(-std::pow((level - mean) / deviation, 2) / 2) / mass});
  }
  return nodes;
}

}  // namespace

void validate_times(const Loss& loss) {
  const bool listed = loss.times == Times::kListed;
  if (listed && (loss.listed.size() == 0 || loss.listed.size() > 1'000'000))
    throw bad_input("loss.times has {} times; give 1 to 1e6 of them, such as [0.1, 0.5, 2]",
                    loss.listed.size());
  for (const double t : listed ? loss.listed : Vector{{loss.t_low, loss.t_high}}) {
    if (!(t > 0) || !std::isfinite(t))
      throw bad_input("loss.{} holds {}; give a finite time above 0, such as 0.5",
                      listed ? "times" : "t", t);
  }
  const auto [low, high] = time_range(loss);
  if (low > high)
    throw bad_input("loss.t = [{}, {}] runs backwards; put the lower end first", low, high);
  if (low == high && !listed && loss.times != Times::kUniform)
    throw bad_input(
        "loss.times needs a range to draw from; give loss.t as two ends, such as [0.001, 5]");
  if (!(loss.sigma_data >= 1e-15 && loss.sigma_data <= 1e15))
    throw bad_input("loss.sigma_data is {}; give a number from 1e-15 to 1e15", loss.sigma_data);
  if (!(std::abs(loss.log_mean) <= 100 && loss.log_deviation >= 1e-3 && loss.log_deviation <= 100))
    throw bad_input(
        "loss.log_mean is {} and loss.log_deviation {}; give a mean within 100 of 0, and a "
        "deviation from 0.001 to 100",
        loss.log_mean, loss.log_deviation);
  kernels::Job job;
  set_times(job, loss);
  constexpr double kLeastMassInside = 1e-4;
  if (loss.times == Times::kLogNormal && job.times.cut(low, high).inside < kLeastMassInside) {
    throw bad_input(
        "loss.t = [{}, {}] holds under 1e-4 of the log-normal times, whose median is t = {:.3g}; "
        "widen it, or move loss.log_mean",
        low, high, time_of(loss.log_mean));
  }
  // The terms that it multiplies fall as the square of 1 / w, and must not underflow first.
  if (!(job.weight.at(high) <= 1e140)) {
    throw bad_input(
        R"(loss.weighting overflows at t = {:g}, since it grows as exp(2t); end the times before 100, or use "noise")",
        high);
  }
}

std::pair<double, double> time_range(const Loss& loss) {
  if (loss.times != Times::kListed) return {loss.t_low, loss.t_high};
  return {loss.listed.minCoeff(), loss.listed.maxCoeff()};
}

void set_times(kernels::Job& job, const Loss& loss) {
  std::tie(job.t_low, job.t_high) = time_range(loss);
  job.times = {.kind = static_cast<TimeLaw::Kind>(loss.times),
               .log_mean = loss.log_mean,
               .log_deviation = loss.log_deviation};
  if (loss.times == Times::kListed) job.times.listed = flatten(loss.listed);
  job.weight = weight_of(loss);
}

double time_at(const kernels::Job& job, double uniform) {
  const TimeLaw& law = job.times;
  if (law.kind == TimeLaw::kUniform) return job.t_low + uniform * (job.t_high - job.t_low);
  if (law.kind == TimeLaw::kLogUniform)
    return job.t_low * std::pow(job.t_high / job.t_low, uniform);
  if (law.kind == TimeLaw::kListed)
    return law.listed[static_cast<std::size_t>(uniform * static_cast<double>(law.listed.size()))];
  const TimeLaw::Cut cut = law.cut(job.t_low, job.t_high);
  const double z =
      -std::numbers::sqrt2 * boost::math::erfc_inv(2 * (cut.before + uniform * cut.inside));
  return time_of(law.log_mean + cut.deviation * z);
}

double uniform_at(const kernels::Job& job, double t) {
  const TimeLaw& law = job.times;
  if (law.kind == TimeLaw::kUniform) return (t - job.t_low) / (job.t_high - job.t_low);
  if (law.kind == TimeLaw::kLogUniform)
    return std::log(t / job.t_low) / std::log(job.t_high / job.t_low);
  const TimeLaw::Cut cut = law.cut(job.t_low, job.t_high);
  const double z = (TimeLaw::log_noise(t) - law.log_mean) / cut.deviation;
  return (std::erfc(-z / std::numbers::sqrt2) / 2 - cut.before) / cut.inside;
}

std::vector<TimeNode> time_rule(const kernels::Job& job, double growth) {
  std::vector<TimeNode> nodes;
  if (job.t_high == job.t_low) {
    nodes = {{job.t_low, 1}};
  } else if (job.times.kind == TimeLaw::kListed) {
    for (const double t : job.times.listed)
      nodes.push_back({t, 1 / static_cast<double>(job.times.listed.size())});
  } else {
    nodes = job.times.kind == TimeLaw::kLogNormal ? log_normal_rule(job, growth)
                                                  : rule_in_log_time(job, growth);
  }
  for (TimeNode& node : nodes) node.weight *= job.weight.at(node.t);
  return nodes;
}

}  // namespace warmstart
