#include "host/models/mixture/boundaries.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "host/models/mixture/control.hpp"
#include "host/models/mixture/times.hpp"

namespace warmstart {
namespace {

constexpr Index kMostSwitchCentres = 1024;  // more are sampled evenly
constexpr Index kMostSwitchTimes = 128;     // likewise
constexpr Index kRivals = 3;                // the nearest, for each centre

}  // namespace

std::vector<SwitchTime> switch_times(const kernels::Job& job) {
  std::vector<TimeNode> nodes = time_rule(job, 1);
  std::ranges::sort(nodes, {}, &TimeNode::t);
  const Index stride = (std::ssize(nodes) + kMostSwitchTimes - 1) / kMostSwitchTimes;
  std::vector<SwitchTime> times;
  for (Index i = 0; i < std::ssize(nodes); i += stride) {
    const double t = nodes[i].t;
    const double weight = job.weight.at(t);
    times.push_back({static_cast<double>(stride) * nodes[i].weight / weight, weight, std::exp(-t),
                     1 / std::expm1(2 * t)});
  }
  return times;
}

double Rival::moment(const SwitchTime& time, int n) const {
  const auto above = [](double z) { return std::erfc(z / std::numbers::sqrt2) / 2; };
  const double a2 = time.a * time.a;
  const double mean = log_odds + a2 * lead;
  const double deviation = time.a * std::sqrt(a2 * clean + (1 - a2) * noise);
  const double share = weight * time.probability;
  if (!(deviation > 0)) return share * std::exp(n * std::min(mean, 0.0));
  const double z = mean / deviation;
  const double tilted = z + n * deviation;
  const double below = tilted < 8
                           ? std::exp((tilted - z) * (tilted + z) / 2) * above(tilted)
                           : std::exp(-z * z / 2) / (tilted * std::sqrt(2 * std::numbers::pi));
  return share * (above(-z) + below);
}

Boundaries::Boundaries(const SampledProblem& sampled, bool teacher)
    : basis(teacher ? sampled.data_basis : sampled.basis),
      sampled_(sampled),
      mixture_(teacher ? sampled.job.teacher : sampled.job.model),
      slot_(teacher ? 1 : 0) {
  means = unflatten(mixture_.means.data(), std::ssize(mixture_.weights), basis.cols());
}

std::vector<Rival> Boundaries::rivals() const {
  const kernels::Job& job = sampled_.job;
  const std::vector<double> modes =
      sampled_.control_mean ? job.control.modes : nearest_modes(sampled_);
  const Index count = std::ssize(modes) / 2;
  const Index stride = (count + kMostSwitchCentres - 1) / kMostSwitchCentres;
  const Matrix map =
      job.shape.points ? Matrix::Zero(1, basis.cols()) : inner(sampled_.data_basis, basis);
  const Matrix clean = times(means, inner(map, map)) * (job.finite ? 0 : 1);
  const Matrix noise = times(means, job.subspace_law ? inner(map, map) : inner(basis, basis));

  std::vector<Rival> all;
  std::vector<Rival> own;
  for (Index j = 0; j < count; j += stride) {
    const Vector latent = inner(basis, centre(j));
    const auto k = static_cast<Index>(modes[2 * j + slot_]);
    const std::vector<double>& weights = job.centres->weights;
    own.clear();
    for (Index l = 0; l < means.rows(); ++l) {
      const auto step = means.row(l) - means.row(k);
      const Rival rival{.centre = j,
                        .from = k,
                        .to = l,
                        .weight = static_cast<double>(stride) *
                                  (weights.empty() ? 1 / static_cast<double>(count) : weights[j]),
                        .distance = step.norm(),
                        .log_odds = std::log(mixture_.weights[l] / mixture_.weights[k]),
                        .lead = step.dot(latent.transpose() - (means.row(l) + means.row(k)) / 2),
                        .clean = std::abs(step.dot(clean.row(l) - clean.row(k))),
                        .noise = std::abs(step.dot(noise.row(l) - noise.row(k)))};
      if (mixture_.weights[l] > 0 && rival.noise > 0) own.push_back(rival);
    }
    const auto end = own.begin() + std::min(kRivals, std::ssize(own));
    std::ranges::partial_sort(own, end, std::greater(), &Rival::nearness);
    all.insert(all.end(), own.begin(), end);
  }
  return all;
}

Vector Boundaries::across(Index from, Index to) const {
  return basis * (means.row(to) - means.row(from)).transpose();
}

Vector Boundaries::boundary(const Rival& rival) const {
  const Vector normal = across(rival.from, rival.to);
  return centre(rival.centre) - rival.lead / normal.squaredNorm() * normal;
}

std::pair<double, double> Boundaries::mismatch(const Vector& x, const Vector& normal) const {
  if (means.rows() < 2) return {INFINITY, INFINITY};
  Vector logits = means * inner(basis, x) - means.rowwise().squaredNorm() / 2;
  Index first = 0;
  Index second = 0;
  const double top = logits.maxCoeff(&first);
  logits(first) = -INFINITY;
  const double gap = top - logits.maxCoeff(&second);
  const Vector own = across(first, second);
  return {gap * gap, std::min((own - normal).squaredNorm(), (own + normal).squaredNorm())};
}

Vector Boundaries::centre(Index j) const {
  const Index width = sampled_.job.shape.centre_width();
  const Vector values = Vector::Map(&sampled_.job.centres->values[j * width], width);
  return sampled_.job.shape.points ? values : Vector(sampled_.data_basis * values);
}

}  // namespace warmstart
