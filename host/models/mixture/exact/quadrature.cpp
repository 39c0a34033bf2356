// Given its centre and time, a sample is linear in its normals. The posteriors depend on only a few
// directions of that space. Along those, the trapezoid rule converges geometrically, and its step
// can follow the sharpest posterior. Along the others every integrand is at most cubic, so the 2m
// points +-sqrt(m) e_j are exact. With one Gaussian in model and data, only the latter remain.
#include "host/models/mixture/exact/quadrature.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "host/bad_input.hpp"
#include "host/models/mixture/assembly.hpp"
#include "host/models/mixture/rounding.hpp"
#include "host/models/score/importance.hpp"
#include "host/models/score/integrand.hpp"
#include "host/models/score/times.hpp"

namespace warmstart {
namespace {

using std::numbers::pi;

/// Nodes fill a ball of this radius; the Gaussian beyond holds under 1e-12 of any moment.
constexpr double kRadius = 9;
constexpr double kRefinement = 1.25;
constexpr int kMostLevels = 16;

/// The rule in the space of normals, at one time.
struct Grid {
  Index first = 0;  // the normals that matter are axes.rows() from this one on
  Matrix axes;      // orthonormal directions in which some posterior varies
  Vector steps;

  [[nodiscard]] Index linear_directions() const { return axes.rows() - axes.cols(); }

  /// About how many nodes each centre gets.
  [[nodiscard]] double nodes() const {
    const auto half = static_cast<double>(axes.cols()) / 2;
    const double ball = std::pow(pi, half) / std::tgamma(half + 1);
    return ball * (kRadius / steps.array()).prod() *
           std::max(1.0, 2.0 * static_cast<double>(linear_directions()));
  }
};

/// The gradients of a mixture's logits by x, less that of its heaviest mode; one a column.
Matrix logit_slopes(const kernels::Mixture& mixture, const Matrix& basis, double decay) {
  const auto modes = static_cast<Index>(mixture.weights.size());
  if (modes == 0) return Matrix::Zero(basis.rows(), 1);
  const Matrix means = unflatten(mixture.means.data(), modes, basis.cols());
  const auto& weights = mixture.weights;
  const Index heaviest = std::max_element(weights.begin(), weights.end()) - weights.begin();
  Matrix steps = means.rowwise() - means.row(heaviest);
  for (Index k = 0; k < modes; ++k) steps.row(k) *= weights[k] > 0 ? decay : 0;
  return outer(basis, steps);
}

Grid make_grid(const SampledProblem& sampled, double t, int level) {
  const kernels::Job& job = sampled.job;
  const double decay = std::exp(-t);
  const double sigma = std::sqrt(-std::expm1(-2 * t));
  const bool latent = job.subspace_law || !job.finite;
  const Index ambient = job.subspace_law ? 0 : job.shape.dim;
  const double subspace_spread = job.finite ? sigma : 1;

  // From gradients by x to gradients by the normals, as diffuse() in kernels/math links the two.
  const auto by_normals = [&](const Matrix& by_x) {
    Matrix result((latent ? job.shape.latent : 0) + ambient, by_x.cols());
    if (latent) {
      result.topRows(job.shape.latent) =
          (job.subspace_law ? subspace_spread : decay) * inner(sampled.data_basis, by_x);
    }
    result.bottomRows(ambient) = sigma * by_x.topRows(ambient);
    return result;
  };
  const Matrix model = by_normals(logit_slopes(job.model, sampled.basis, decay));
  const Matrix teacher = by_normals(
      logit_slopes(job.teacher, job.shape.points ? sampled.basis : sampled.data_basis, decay));
  const Svd parts = svd(beside(model, teacher));
  const Index rank = (parts.values.array() > kDoubleRounding * parts.values(0)).count();

  Grid grid{latent ? 0 : job.shape.latent, parts.u.leftCols(rank), Vector(rank)};
  // A posterior turns within 1 / sharpness. Even the first rule has nodes that close, so two rules
  // cannot agree by stepping over the turn.
  const Matrix along_model = inner(model, grid.axes);
  const Matrix along_teacher = inner(teacher, grid.axes);
  for (Index j = 0; j < rank; ++j) {
    const double sharpness =
        std::max(along_model.col(j).maxCoeff() - along_model.col(j).minCoeff(),
                 along_teacher.col(j).maxCoeff() - along_teacher.col(j).minCoeff());
    grid.steps(j) = 1 / (std::hypot(1.1, sharpness / 2) * std::pow(kRefinement, level));
  }
  return grid;
}

double level_nodes(const SampledProblem& sampled, int level) {
  double nodes = 0;
  for (const TimeNode& time : time_rule(sampled.job, std::pow(kRefinement, level))) {
    nodes += make_grid(sampled, time.t, level).nodes();
  }
  return nodes * static_cast<double>(centres_of(sampled.job).cols());
}

/// Turns nodes into records of draws, and has the CPU back end add them up a block at a time.
class NodeSum {
 public:
  NodeSum(const SampledProblem& sampled, int threads, std::function<void(double)> report_nodes)
      : job_(sampled.job),
        backend_(kernels::make_cpu_backend(threads)),
        report_nodes_(std::move(report_nodes)),
        sums_(Vector::Zero(kernels::SumLayout(job_.shape).size)) {
    job_.double_precision = true;
  }

  void add_grid(const Grid& grid, const TimeNode& time) {
    const Index linear = grid.linear_directions();
    offsets_ = Matrix::Zero(grid.axes.rows(), std::max<Index>(1, 2 * linear));
    offsets_.leftCols(linear) = std::sqrt(static_cast<double>(linear)) * complement(grid.axes);
    offsets_.rightCols(linear) = -offsets_.leftCols(linear);
    walk(grid, time, 0, Vector::Zero(grid.axes.rows()), 0,
         time.weight / static_cast<double>(offsets_.cols()));
  }

  Vector finish() {
    flush();
    return sums_;
  }

 private:
  /// Visits the lattice points in the ball, one axis a level.
  void walk(const Grid& grid, const TimeNode& time, Index axis, const Vector& point,
            double radius_sq, double weight) {
    if (axis == grid.axes.cols()) {
      add_point(grid.first, point, time.t, weight * std::exp(-radius_sq / 2));
      return;
    }
    const double step = grid.steps(axis);
    const double room = std::sqrt(std::max(0.0, kRadius * kRadius - radius_sq));
    const auto reach = static_cast<Index>(room / step);
    Vector next(point.size());
    for (Index i = -reach; i <= reach; ++i) {
      const double position = static_cast<double>(i) * step;
      next = point + position * grid.axes.col(axis);
      walk(grid, time, axis + 1, next, radius_sq + position * position,
           weight * step / std::sqrt(2 * pi));
    }
  }

  void add_point(Index first, const Vector& point, double t, double weight) {
    const auto centres = centres_of(job_);
    std::vector<double>& draws = job_.draws;
    for (Index k = 0; k < centres.cols(); ++k) {
      for (Index j = 0; shares_(k) > 0 && j < offsets_.cols(); ++j) {
        draws.resize(draws.size() + job_.shape.draw_width());
        double* record = draws.data() + draws.size() - job_.shape.draw_width();
        record[0] = weight * shares_(k);
        record[1] = t;
        for (Index i = 0; i < point.size(); ++i) record[2 + first + i] = point(i) + offsets_(i, j);
        std::copy_n(centres.col(k).data(), centres.rows(), draws.end() - centres.rows());
        if (draws.size() >= 1 << 20) flush();
      }
    }
  }

  void flush() {
    done_ += static_cast<double>(job_.draws.size()) / job_.shape.draw_width();
    add_draws(*backend_, job_, sums_);
    report_nodes_(done_);
  }

  kernels::Job job_;
  Vector shares_ = centre_weights(job_);
  std::unique_ptr<kernels::Backend> backend_;
  std::function<void(double)> report_nodes_;
  Vector sums_;
  Matrix offsets_;  // the rule in the linear directions, one node a column
  double done_ = 0;
};

bool agree(const SampledProblem& sampled, const Quadrature& rules) {
  if (!sampled.job.shape.hessian) {
    // The gradient vanishes at a minimum, so the size of its terms sets the scale.
    const double terms = std::sqrt(
        std::abs(rules.fine(kernels::SumLayout::loss) * score_moment(sampled, rules.fine).trace()));
    return assemble_gradient(sampled, rules.fine - rules.coarse).norm() <=
           std::max(kQuadratureTolerance * terms, rounding_errors(sampled, rules.fine, 0).gradient);
  }
  const Blocks hessian = assemble_hessian(sampled, rules.fine);
  const Blocks change = assemble_hessian(sampled, rules.fine - rules.coarse);
  // The largest entry understates the spectral norm, and Frobenius's overstates it.
  const double norm =
      std::max(hessian[0].lpNorm<Eigen::Infinity>(), hessian[1].lpNorm<Eigen::Infinity>());
  return std::max(change[0].norm(), change[1].norm()) <= kQuadratureTolerance * norm;
}

}  // namespace

Vector integrate_level(const SampledProblem& sampled, int level, int threads,
                       const std::function<void(double)>& progress) {
  const double nodes = level_nodes(sampled, level);
  NodeSum sum(sampled, threads, [&](double done) {
    if (progress) progress(std::min(1.0, done / nodes));
  });
  for (const TimeNode& time : time_rule(sampled.job, std::pow(kRefinement, level))) {
    sum.add_grid(make_grid(sampled, time.t, level), time);
  }
  return sum.finish();
}

std::optional<Quadrature> integrate(const SampledProblem& sampled, double budget, int threads,
                                    const std::function<void(double)>& progress) {
  const auto work = [&](int level) {
    return level_nodes(sampled, level) * kernels::work_per_sample(sampled.job.shape);
  };
  budget -= work(0);
  if (!(budget > 0 && work(1) <= budget)) return std::nullopt;

  Quadrature rules{integrate_level(sampled, 0, threads, progress), {}, false, 0};
  while (!rules.converged && rules.level < kMostLevels && rules.fine.allFinite()) {
    budget -= work(rules.level + 1);
    if (budget < 0) break;
    rules.coarse = std::move(rules.fine);
    rules.fine = integrate_level(sampled, ++rules.level, threads, progress);
    rules.converged = agree(sampled, rules);
  }
  return rules;
}

Quadrature integrate_or_refuse(const SampledProblem& sampled, int threads,
                               const std::function<void(double)>& progress) {
  constexpr double kBudget = 1e12;  // about a minute on two cores
  std::optional<Quadrature> rules = integrate(sampled, kBudget, threads, progress);
  if (rules) return std::move(*rules);
  throw bad_input(
      "estimate.method = \"exact\" is out of reach: the posteriors vary in {} directions, and "
      "about 4 smooth or 2 sharp ones are affordable; use \"reduced\"",
      make_grid(sampled, sampled.job.t_low, 0).axes.cols());
}

}  // namespace warmstart
