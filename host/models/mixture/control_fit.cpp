#include "host/models/mixture/control_fit.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "host/estimate/lanczos.hpp"
#include "host/models/mixture/control.hpp"
#include "host/models/mixture/directions.hpp"
#include "host/models/mixture/operator.hpp"
#include "host/numerics/random.hpp"

namespace warmstart {
namespace {

/// Runs and steps end before this sample, and measurements start after the pilot's.
constexpr std::uint64_t kPilotStart = 3ULL << 61;

constexpr int kPilotPasses = 4;  // of kBatches batches each
constexpr Index kPilotProducts = 32;

/// A smaller cut in variance does not pay for the control's arithmetic.
constexpr double kLeastGain = 1.25;

/// The share by which a coefficient may raise a variance, if the pilot is off by two standard
/// errors.
constexpr double kMostHarm = 0.03;

std::uint64_t samples_a_pass(std::uint64_t samples) {
  return std::clamp<std::uint64_t>(std::bit_floor(samples / 64), 512, 2048);
}

/// How the total variance of f - beta h depends on beta.
class Regression {
 public:
  /// Batch means of f and of f - h, one a column.
  Regression(Matrix f, const Matrix& controlled) {
    Matrix h = f - controlled;
    const double scale = std::max(f.lpNorm<Eigen::Infinity>(), 1e-300);  // squares may underflow
    f = (f.colwise() - f.rowwise().mean().eval()) / scale;
    h = (h.colwise() - h.rowwise().mean().eval()) / scale;
    plain_ = f.squaredNorm();
    control_ = h.squaredNorm();
    if (!(control_ > 0)) return;
    best_ = f.cwiseProduct(h).sum() / control_;
    const Matrix rest = f - best_ * h;
    least_ = rest.squaredNorm();
    error_ = rest.cwiseProduct(h).colwise().sum().norm() / control_;
  }

  /// Too small a coefficient only gains less, so this leans towards 0.
  [[nodiscard]] double wanted() const { return std::clamp(best_ - error_, 0.0, 2.0); }

  [[nodiscard]] double largest_safe() const {
    if (control_ == 0) return INFINITY;
    const double best = best_ - 2 * error_;
    return best + std::sqrt(best * best + kMostHarm * plain_ / control_);
  }

  /// The variance without the control over that with it.
  [[nodiscard]] double gain(double beta) const {
    if (!(control_ > 0 && plain_ > 0)) return 1;
    return plain_ / std::max(least_ + control_ * std::pow(beta - best_, 2), 1e-12 * plain_);
  }

 private:
  double plain_ = 0, control_ = 0, least_ = 0;  // variances of f, of h and of f - best h
  double best_ = 0, error_ = 0;
};

/// What the first quantity that gains would like, cut back until it harms none of them.
double coefficient(const std::vector<Regression>& quantities) {
  double safe = INFINITY;
  for (const Regression& quantity : quantities) {
    if (!(quantity.largest_safe() > 0)) return 0;
    safe = std::min(safe, quantity.largest_safe());
  }
  for (const Regression& quantity : quantities) {
    const double beta =
        static_cast<float>(std::min(quantity.wanted(), safe));  // as a kernel holds it
    if (quantity.gain(beta) >= kLeastGain) return beta;
  }
  return 0;
}

/// With one of the dimensions that the reduction left out, which brings the spare block into
/// products.
SampledProblem with_spare_row(SampledProblem sampled) {
  const auto padded = [](Matrix m) {
    m.conservativeResizeLike(Matrix::Zero(m.rows() + 1, m.cols()));
    return m;
  };
  kernels::Job& job = sampled.job;
  if (job.shape.points) {
    const Index count = std::ssize(job.centres->values) / job.shape.dim;
    const Matrix points = padded(Matrix::Map(job.centres->values.data(), job.shape.dim, count));
    job.centres =
        std::make_shared<kernels::Centres>(kernels::Centres{flatten(points.transpose()), {}});
  } else {
    job.data_basis = flatten(sampled.data_basis = padded(sampled.data_basis));
  }
  job.basis = flatten(sampled.basis = padded(sampled.basis));
  ++job.shape.dim;
  if (!job.sobol.empty()) choose_samples(job, Sampler::kSobol, job.seed);
  sampled.control_mean.reset();
  return sampled;
}

/// Sums the same samples without the control and with all of it.
class Pilot {
 public:
  Pilot(kernels::Backend& backend, SampledProblem sampled, const std::vector<double>& modes,
        std::uint64_t samples)
      : workers_(backend),
        plain_(std::move(sampled)),
        whole_(plain_),
        count_(samples_a_pass(samples)) {
    set_control(plain_, {});
    set_control(whole_, {1, 1, 1, modes});
    for (SampledProblem* each : {&plain_, &whole_}) {
      each->job.shape.hessian = false;
      each->job.double_precision = true;  // so that a run's precision never changes its control
    }
  }

  /// The loss, and the gradient.
  [[nodiscard]] std::vector<Regression> first_order() const {
    const auto [f, controlled] = passes([&](const SampledProblem& sampled, kernels::Range range) {
      const auto [losses, gradients] =
          first_order_by_batch(sampled, sum_batches(workers_, sampled, range));
      return Matrix(beside(losses.transpose(), gradients.transpose()).transpose());
    });
    const Index rest = f.rows() - 1;
    return {{f.topRows(1), controlled.topRows(1)},
            {f.bottomRows(rest), controlled.bottomRows(rest)}};
  }

  /// The curvature at the low end and at the high end, and the product with a random vector.
  [[nodiscard]] std::vector<Regression> curvatures() const {
    const Matrix normals = normal_directions(whole_);
    const Vector random =
        without(normals, random_normal(whole_.core_size(), 1, 0, kernels::Purpose::kDirections));
    HessianOperator hessian(workers_, whole_, range_of(kPilotPasses));
    const auto apply = [&](const Vector& v) {
      return without(normals, hessian.apply(v).col(kBatches));
    };
    const auto products = [&](const Vector& v) {
      return passes([&](const SampledProblem& sampled, kernels::Range range) -> Matrix {
        return HessianOperator(workers_, sampled, range).apply(v).leftCols(kBatches);
      });
    };
    std::vector<Regression> found;
    for (const Vector& v : rough_ends(apply, random, kPilotProducts)) {
      const auto [f, controlled] = products(v);
      found.emplace_back(inner(v, f), inner(v, controlled));
    }
    const auto [f, controlled] = products(random);
    found.emplace_back(f, controlled);
    return found;
  }

 private:
  [[nodiscard]] kernels::Range range_of(int pass) const {
    return {kPilotStart + pass * count_, count_};
  }

  template <class Batched>
  [[nodiscard]] std::pair<Matrix, Matrix> passes(const Batched& batched) const {
    std::pair columns(batched(plain_, range_of(0)), batched(whole_, range_of(0)));
    for (int pass = 1; pass < kPilotPasses; ++pass) {
      columns.first = beside(columns.first, batched(plain_, range_of(pass)));
      columns.second = beside(columns.second, batched(whole_, range_of(pass)));
    }
    return columns;
  }

  Workers workers_;
  SampledProblem plain_, whole_;
  std::uint64_t count_;
};

}  // namespace

FittedControl fit_control(kernels::Backend& backend, SampledProblem& sampled, ControlFor use,
                          std::uint64_t samples) {
  std::vector<double> modes = nearest_modes(sampled);
  const bool spare = use == ControlFor::kHessian && sampled.outside > 0;
  const Pilot pilot(backend, spare ? with_spare_row(sampled) : sampled, modes, samples);
  const std::vector<Regression> first = pilot.first_order();
  FittedControl fit{.loss = coefficient({first[0]}), .gradient = coefficient({first[1]})};
  if (use == ControlFor::kOneFunction) fit.loss = fit.gradient = coefficient({first[1], first[0]});
  fit.hessian = fit.gradient;
  if (use == ControlFor::kHessian) {
    std::vector<Regression> curvatures = pilot.curvatures();
    // The constraint brings the gradient into the Hessian.
    if (sampled.orthonormal) curvatures.push_back(first[1]);
    fit.hessian = coefficient(curvatures);
    if (sampled.orthonormal) fit.gradient = fit.hessian;
    fit.gain = fit.hessian > 0 ? curvatures[0].gain(fit.hessian) : 1;
  }
  set_control(sampled, {fit.loss, fit.gradient, fit.hessian, std::move(modes)});
  return fit;
}

double pilot_work(const SampledProblem& sampled, std::uint64_t samples) {
  kernels::Shape shape = sampled.job.shape;
  shape.hessian = false;
  shape.tangent = shape.control = true;
  // In float64, and in batches so short that their overheads count as much again.
  const double passes = kPilotProducts + 8 * kPilotPasses;
  return 4 * passes * static_cast<double>(samples_a_pass(samples)) *
         kernels::work_per_sample(shape);
}

}  // namespace warmstart
