#include "host/models/score/importance.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "host/models/score/times.hpp"

namespace warmstart {
namespace {

constexpr double kStrataPerEFold = 2;
constexpr double kMostStrata = 16;

/// A power of two, so that Sobol points fill the cells evenly.
constexpr Index kCells = 256;
constexpr Index kCellsAlone = 8;

/// Each listed time needs its own cells, and a longer list would make every job slow to start.
constexpr std::size_t kMostListed = 1 << 16;

/// The mass of each tail of a log-normal law that joins the stratum beside it.
constexpr double kTail = 1e-4;

/// The share of the draws that follows the job's own law, and the share that is even over the
/// strata. They bound the harm of a pilot that misjudges a stratum.
constexpr double kDefensive = 0.05;

/// A centre is drawn more often once its square is this many times the mean square.
constexpr double kDistant = 4;

double between(double low, double high, double share) { return low * std::pow(high / low, share); }

}  // namespace

Strata::Strata(const kernels::Job& job) {
  job_.t_low = job.t_low;
  job_.t_high = job.t_high;
  job_.times = job.times;
  job_.weight = job.weight;
  std::ranges::sort(job_.times.listed);
  double low = job.t_low;
  double high = job.t_high;
  if (job.times.kind == kernels::TimeLaw::kLogNormal)
    std::tie(low, high) = std::minmax({time_at(job, kTail), time_at(job, 1 - kTail)});
  const double count =
      std::clamp(std::ceil(kStrataPerEFold * std::log(high / low)), 1., kMostStrata);
  edges_ = {low};
  const std::vector<double>& listed = job_.times.listed;
  for (int i = 1; i < count; ++i) {
    double edge = between(low, high, i / count);
    if (!listed.empty()) edge = *std::ranges::lower_bound(listed, edge);
    if (edge > edges_.back()) edges_.push_back(edge);
  }
  edges_.push_back(high);
}

bool Strata::can_draw() const { return size() > 1 && job_.times.listed.size() <= kMostListed; }

std::span<const double> Strata::listed_in(Index stratum) const {
  const std::vector<double>& listed = job_.times.listed;
  return {
      std::ranges::lower_bound(listed, edges_[stratum]),
      stratum + 1 < size() ? std::ranges::lower_bound(listed, edges_[stratum + 1]) : listed.end()};
}

Index Strata::fewest_cells(Index stratum) const {
  return std::max<Index>(1, std::ssize(listed_in(stratum)));
}

double Strata::middle(Index stratum) const {
  const std::span<const double> listed = listed_in(stratum);
  return listed.empty() ? between(edges_[stratum], edges_[stratum + 1], 0.5)
                        : listed[listed.size() / 2];
}

double Strata::mass(Index stratum) const {
  double sum = 0;
  for (const kernels::TimeCell& cell : alone(stratum)) sum += cell.mass;
  return sum;
}

void Strata::append(Index stratum, Index count, Index total, double control,
                    std::vector<kernels::TimeCell>& cells) const {
  const auto add = [&](double low, double high, double first, double mass) {
    cells.push_back({low, high, first, mass, mass * static_cast<double>(total), control});
  };
  const std::span<const double> listed = listed_in(stratum);
  for (Index i = 0; i < std::ssize(listed); ++i) {
    const Index repeats = count / std::ssize(listed) + (i < count % std::ssize(listed) ? 1 : 0);
    for (Index j = 0; j < repeats; ++j)
      add(listed[i], listed[i], 0,
          1 / static_cast<double>(repeats * std::ssize(job_.times.listed)));
  }
  const auto edge = [&](Index i) {
    if (i == 0) return stratum == 0 ? job_.t_low : edges_[stratum];
    if (i == count) return stratum + 1 == size() ? job_.t_high : edges_[stratum + 1];
    return between(edges_[stratum], edges_[stratum + 1],
                   static_cast<double>(i) / static_cast<double>(count));
  };
  for (Index i = 0; listed.empty() && i < count; ++i) {
    const auto [first, last] =
        std::minmax({uniform_at(job_, edge(i)), uniform_at(job_, edge(i + 1))});
    add(edge(i), edge(i + 1), first, last - first);
  }
}

std::vector<kernels::TimeCell> Strata::alone(Index stratum) const {
  std::vector<kernels::TimeCell> cells;
  const Index count = job_.times.listed.empty() ? kCellsAlone : fewest_cells(stratum);
  append(stratum, count, count, 1, cells);
  return cells;
}

Vector Strata::probabilities(const Vector& wanted) const {
  const Vector own = Vector::NullaryExpr(size(), [&](Index s) { return mass(s); });
  const double sum = wanted.sum();
  const Vector aimed = sum > 0 && std::isfinite(sum) ? Vector(wanted / sum) : shares(1);
  return ((1 - 2 * kDefensive) * aimed + kDefensive * own).array() +
         kDefensive / static_cast<double>(size());
}

std::vector<kernels::TimeCell> Strata::cells(const Vector& wanted, const Vector& control) const {
  const Index total =
      std::max(kCells, static_cast<Index>(std::bit_ceil(4 * job_.times.listed.size())));
  const Vector aimed = probabilities(wanted);
  // Each further cell goes where it cuts the variance most.
  Eigen::ArrayXd counts = Eigen::ArrayXd::NullaryExpr(
      size(), [&](Index s) { return static_cast<double>(fewest_cells(s)); });
  for (auto given = static_cast<Index>(counts.sum()); given < total; ++given) {
    Index neediest = 0;
    (aimed.array().square() / (counts * (counts + 1))).maxCoeff(&neediest);
    ++counts(neediest);
  }
  std::vector<kernels::TimeCell> all;
  for (Index s = 0; s < size(); ++s)
    append(s, static_cast<Index>(counts(s)), total, control(s), all);
  return all;
}

Vector Strata::shares(int power) const {
  const Vector parts = Vector::NullaryExpr(size(), [&](Index s) {
    const double t = middle(s);
    // 1 + c is 1 / sigma^2, and this is its ratio to the largest.
    return mass(s) * job_.weight.at(t) *
           std::pow(std::expm1(-2 * middle(0)) / std::expm1(-2 * t), power);
  });
  return parts / parts.sum();
}

Vector centre_weights(const kernels::Job& job) {
  const Index count = centres_of(job).cols();
  if (job.centres->weights.empty()) return Vector::Constant(count, 1 / static_cast<double>(count));
  return Vector::Map(job.centres->weights.data(), count);
}

std::vector<double> centre_draws(const kernels::Job& job) {
  const Vector weights = centre_weights(job);
  const Index count = weights.size();
  const auto columns = [&](const std::vector<double>& values) {
    return Matrix::Map(values.data(), std::ssize(values) / count, count);
  };
  // The noise adds to every sample's square, and keeps it above 0.
  Eigen::ArrayXd squares = Eigen::ArrayXd::Constant(count, std::max(job.shape.data_latent(), 1));
  if (job.shape.data.by_mode) {
    squares += (columns(job.teacher.means).cwiseAbs2() + columns(job.teacher.variances))
                   .colwise()
                   .sum()
                   .transpose()
                   .array();
  } else {
    squares += centres_of(job).colwise().squaredNorm().transpose().array();
  }
  const Eigen::ArrayXd own = weights.array();
  const double least = 0.5 / static_cast<double>((own > 0).count());
  const Eigen::ArrayXd drawn =
      (own > 0).select((own * squares / (kDistant * (own * squares).sum())).max(own).max(least), 0);
  if (!drawn.allFinite() || (drawn <= 2 * own).all()) return {};
  return flatten(Matrix(drawn / drawn.sum()));
}

}  // namespace warmstart
