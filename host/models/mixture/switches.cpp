// For one centre at one time, a rival mode's logit less the fixed mode's is a normal number u.
// Where the two means are s apart, such a sample adds about min(1, e^u) times s^2 (s^2 / 16 + c) +
// c s to the factors of the Hessian. The moments of min(1, e^u) have a closed form.
#include "host/models/mixture/switches.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "host/models/mixture/times.hpp"

namespace warmstart {
namespace {

constexpr Index kMostSwitchCentres = 4096;  // more are sampled evenly
constexpr Index kMostSwitchTimes = 128;     // likewise
constexpr Index kRivals = 3;                // the nearest, for each centre

/// At time t, u has the mean log_odds + a^2 lead, and the variance a^2 (a^2 clean + sigma^2 noise).
struct Rival {
  double weight;  // of the centre
  double distance, log_odds, lead, clean, noise;

  [[nodiscard]] double nearness() const { return lead / std::sqrt(clean + noise); }
};

/// The mean of min(1, e^u)^n.
double switch_moment(double mean, double deviation, int n) {
  const auto above = [](double z) { return std::erfc(z / std::numbers::sqrt2) / 2; };
  if (!(deviation > 0)) return std::exp(n * std::min(mean, 0.0));
  const double z = mean / deviation;
  const double tilted = z + n * deviation;
  const double below = tilted < 8
                           ? std::exp((tilted - z) * (tilted + z) / 2) * above(tilted)
                           : std::exp(-z * z / 2) / (tilted * std::sqrt(2 * std::numbers::pi));
  return above(-z) + below;
}

void add_rivals(const SampledProblem& sampled, const kernels::Mixture& mixture, const Matrix& basis,
                Index slot, std::vector<Rival>& rivals) {
  const kernels::Job& job = sampled.job;
  const Index width = job.shape.centre_width();
  const Index count = std::ssize(job.centres->values) / width;
  const Index stride = (count + kMostSwitchCentres - 1) / kMostSwitchCentres;
  const Matrix means = unflatten(mixture.means.data(), std::ssize(mixture.weights), basis.cols());
  const Matrix map = job.shape.points ? basis : inner(sampled.data_basis, basis);
  const Matrix through_data =
      job.shape.points ? Matrix::Zero(basis.cols(), basis.cols()) : inner(map, map);
  const Matrix clean = times(means, through_data) * (job.finite ? 0 : 1);
  const Matrix noise = times(means, job.subspace_law ? through_data : inner(basis, basis));

  std::vector<Rival> own;
  for (Index j = 0; j < count; j += stride) {
    const Vector latent = inner(map, Vector::Map(&job.centres->values[j * width], width));
    const auto k = static_cast<Index>(job.control.modes[2 * j + slot]);
    const std::vector<double>& weights = job.centres->weights;
    const double weight = static_cast<double>(stride) *
                          (weights.empty() ? 1 / static_cast<double>(count) : weights[j]);
    own.clear();
    for (Index l = 0; l < means.rows(); ++l) {
      const auto step = means.row(l) - means.row(k);
      const Rival rival{.weight = weight,
                        .distance = step.norm(),
                        .log_odds = std::log(mixture.weights[l] / mixture.weights[k]),
                        .lead = step.dot(latent.transpose() - (means.row(l) + means.row(k)) / 2),
                        .clean = std::abs(step.dot(clean.row(l) - clean.row(k))),
                        .noise = std::abs(step.dot(noise.row(l) - noise.row(k)))};
      if (mixture.weights[l] > 0 && rival.noise > 0) own.push_back(rival);
    }
    const auto end = own.begin() + std::min(kRivals, std::ssize(own));
    std::ranges::partial_sort(own, end, std::greater(), &Rival::nearness);
    rivals.insert(rivals.end(), own.begin(), end);
  }
}

}  // namespace

Switches switches_of(const SampledProblem& sampled) {
  const kernels::Job& job = sampled.job;
  std::vector<Rival> rivals;
  add_rivals(sampled, job.model, sampled.basis, 0, rivals);
  if (job.shape.teacher_modes > 0) add_rivals(sampled, job.teacher, sampled.data_basis, 1, rivals);

  std::vector<TimeNode> times = time_rule(job, 1);
  std::ranges::sort(times, {}, &TimeNode::t);
  const Index stride = (std::ssize(times) + kMostSwitchTimes - 1) / kMostSwitchTimes;
  std::array<long double, 4> moments{};  // whose cubes would leave the range of a double
  double widest = 0;
  for (Index i = 0; i < std::ssize(times); i += stride) {
    const double t = times[i].t;
    const double weight = job.weight.at(t);
    const double a = std::exp(-t);
    const double c = 1 / std::expm1(2 * t);
    for (const Rival& rival : rivals) {
      const double s = a * rival.distance;
      const double mean = rival.log_odds + a * a * rival.lead;
      const double deviation = a * std::sqrt(a * a * rival.clean + (1 - a * a) * rival.noise);
      long double term = rival.weight * static_cast<double>(stride) * times[i].weight / weight;
      for (int n = 1; n <= 3; ++n) {
        term *= weight * (s * s * (s * s / 16 + c) + c * s);
        moments[n] += term * switch_moment(mean, deviation, n);
      }
      widest = std::max(widest, s);
    }
  }
  if (!(moments[3] > 0)) return {};
  // Those factors multiply x x' and G.
  const double gram = inner(sampled.basis, sampled.basis).norm();
  const double length = widest * widest + job.shape.dim;
  return {.share = static_cast<double>(std::pow(moments[2], 3) / (moments[3] * moments[3])),
          .size = 2 * static_cast<double>(moments[1]) * length * std::max(gram, 1.0)};
}

}  // namespace warmstart
