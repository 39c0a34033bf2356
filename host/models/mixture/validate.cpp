#include "host/models/mixture/validate.hpp"

#include <algorithm>
#include <cmath>

#include "host/bad_input.hpp"
#include "host/models/mixture/integrand.hpp"
#include "host/runtime/machine.hpp"

namespace warmstart {
namespace {

/// What a thread reserves for its stack, its heap and BLAS, and mostly never touches.
constexpr double kThreadAddresses = 210e6;

double real(Index n) { return static_cast<double>(n); }

Index core_rows(const ProblemSize& size, Index rank) {
  return (rank + (size.free_means ? size.model_modes : 0)) * size.latent;
}

/// The bytes that an estimate takes when it samples `rank` dimensions, apart from the back end's.
double estimate_bytes(const ProblemSize& size, Index rank, const EstimateOptions& estimate,
                      int threads) {
  const double d = real(size.latent);
  const double r = real(rank);
  const double means = size.free_means ? real(size.model_modes) * d : 0;
  const double core = std::pow(r * d + means, 2);
  const double sums = (r * r + r * d) * d * (d + 1) / 2 + means * (d * (2 * r + d) + 2 * means);
  const double batches = estimate.method == Method::kExact ? 2 : kBatches;
  const double workers = std::min(threads, kBatches);
  const double data = 3 * (real(size.points) * r + real(size.latents) * d);
  // Each worker assembles a batch and multiplies it by the eigenvectors, beside the mean, its
  // eigenproblem and the basis of a restriction.
  return 8 * (sums * ((estimate.terms ? 2 : 1) * (batches + 1) + 2 * workers) +
              core * (7 + 2 * workers) + data + 3 * real(size.dim) * d);
}

void require_estimate_memory(double needed, const ProblemSize& size, Index rank, Method method) {
  std::string remedy = "lower data.latent_dim or data.dim";
  if (method == Method::kDirect && size.points == 0) {
    remedy = "use estimate.method = \"reduced\", or lower data.dim";
  } else if (size.free_means && size.model_modes > rank) {
    remedy = "use fewer model.means, or model.free = \"basis\"";
  } else if (size.points > 0) {
    remedy = "use fewer data.points or lower model.latent_dim";
  } else if (size.latents > size.dim) {
    remedy = "lower data.count";
  }
  require_memory(needed, remedy);
  if (core_rows(size, rank) <= kMostEigenRows) return;
  throw bad_input(
      R"(the Hessian has {} rows, and LAPACK's limit is {}; use estimate.method = "matrix-free", or {})",
      core_rows(size, rank), kMostEigenRows, remedy);
}

void require_sampled_dim(Index rank) {
  if (rank <= kMostSampledDim) return;
  throw bad_input(
      "this job samples {} dimensions, over the limit of {}; use estimate.method = \"reduced\" "
      "with a mixture or with fewer data.points",
      rank, kMostSampledDim);
}

void require_finite(const Matrix& m, const char* key) {
  if (m.allFinite()) return;
  for (Index i = 0; i < m.rows(); ++i) {
    for (Index j = 0; j < m.cols(); ++j) {
      if (std::isfinite(m(i, j))) continue;
      throw bad_input("{} holds {} in row {}, column {}; every entry must be a finite number", key,
                      m(i, j), i + 1, j + 1);
    }
  }
}

void require_latent_rows(const Matrix& m, Index latent, const char* key) {
  if (m.rows() == 0 || m.cols() != latent) {
    throw bad_input("{} is {} x {}; give at least one row of latent_dim = {} numbers", key,
                    m.rows(), m.cols(), latent);
  }
  require_finite(m, key);
}

void validate_stopping(const EstimateOptions& estimate) {
  const Stopping& rules = estimate.stop;
  for (const auto& [key, value] : {std::pair{"absolute", rules.absolute},
                                   {"relative", rules.relative},
                                   {"seconds", rules.seconds}}) {
    if (value && !(*value > 0 && std::isfinite(*value)))
      throw bad_input("stop.{} is {}; give a number above 0", key, *value);
  }
  if (!rules.any()) return;
  if (estimate.method == Method::kExact || estimate.method == Method::kMatrixFree) {
    throw bad_input(
        R"([stop] needs estimate.method "auto", "reduced" or "direct"; remove it, or change the method)");
  }
  if (estimate.samples < kFewestSamples)
    throw bad_input("estimate.samples is too small for a stopping rule; give {} or more",
                    kFewestSamples);
}

void validate_spectrum(const EstimateOptions& estimate) {
  const SpectrumOptions& options = estimate.spectrum;
  const auto require = [](bool sound, const char* key, const char* wanted) {
    if (!sound) throw bad_input("spectrum.{} cannot be used; give {}", key, wanted);
  };
  require(options.count >= 1 && options.count <= 100, "count", "1 to 100");
  require(options.tolerance >= 1e-12 && options.tolerance <= 0.01, "tolerance", "1e-12 to 0.01");
  require(options.products >= 1, "products", "1 or more");
  require(options.probes >= 2 && options.probes <= 10'000, "probes", "2 to 10000");
  require(options.steps >= 8 && options.steps <= 1000, "steps", "8 to 1000");
  if (estimate.method == Method::kMatrixFree && estimate.terms) {
    throw bad_input("estimate.terms needs a whole Hessian; remove it, or change estimate.method");
  }
}

void validate_data(const Data& data, const Matrix& model_basis) {
  if (data.points.size() > 0) {
    if (data.basis.size() + data.means.size() + data.weights.size() + data.latents.size() > 0) {
      throw bad_input("data.points replaces the mixture; leave the other matrices of data empty");
    }
    if (data.points.cols() != model_basis.rows()) {
      throw bad_input(
          "data.points has {} columns but model.basis has {} rows; give one point a row",
          data.points.cols(), model_basis.rows());
    }
    require_finite(data.points, "data.points");
    return;
  }
  if (data.basis.rows() != model_basis.rows() || data.basis.cols() != model_basis.cols()) {
    throw bad_input("data.basis is {} x {} but model.basis is {} x {}; make both dim x latent_dim",
                    data.basis.rows(), data.basis.cols(), model_basis.rows(), model_basis.cols());
  }
  require_finite(data.basis, "data.basis");
  require_latent_rows(data.means, model_basis.cols(), "data.means");
  validate_weights(data.weights, data.means.rows(), "data");
  if (data.latents.size() > 0) {
    require_latent_rows(data.latents, model_basis.cols(), "data.latents");
  }
}

}  // namespace

void with_data_called(const std::string& table, const std::function<void()>& check) {
  try {
    check();
  } catch (const std::invalid_argument& error) {
    std::string text = error.what();
    for (std::size_t at = 0; (at = text.find("data.", at)) != std::string::npos;
         at += table.size()) {
      text.replace(at, 4, table);
    }
    throw std::invalid_argument(text);
  }
}

ProblemSize size_of(const Problem& problem) {
  const Model& model = problem.model;
  return {model.basis.rows(),          model.basis.cols(),
          problem.data.means.rows(),   model.symmetric ? 2 : model.means.rows(),
          problem.data.latents.rows(), problem.data.points.rows(),
          model.free == Free::kAll};
}

void check_limits(const ProblemSize& size) {
  const auto require = [](Index value, Index least, Index most, const char* name) {
    if (value >= least && value <= most) return;
    throw bad_input("{} is {}; keep it between {} and the limit of {}", name, value, least, most);
  };
  require(size.dim, 1, kMostDim, "dim (the rows of a basis)");
  require(size.latent, 1, kMostLatent, "latent_dim (the columns of a basis)");
  require(size.data_modes, size.points > 0 ? 0 : 1, kMostModes, "the number of data.means");
  require(size.model_modes, 1, kMostModes, "the number of model.means");
  require(size.latents, 0, kMostPoints, "data.count");
  require(size.points, 0, kMostPoints, "the number of data.points");
  if (size.latent > size.dim) {
    throw bad_input(
        "latent_dim = {} exceeds dim = {}; lower latent_dim so that the subspace fits (a basis has "
        "dim rows and latent_dim columns)",
        size.latent, size.dim);
  }
}

bool needs_matrix_free(const ProblemSize& size, Index rank, const EstimateOptions& estimate) {
  if (size.dim > kMostSampledDim || estimate.terms || estimate.stop.any()) return false;
  const double bytes = estimate_bytes(size, rank, estimate, 1);
  // The margin is for the back end's share.
  return core_rows(size, rank) > kMostEigenRows ||
         (bytes > 1e7 && 1.25 * bytes > available_memory());
}

int affordable_threads(const ProblemSize& size, Index rank, const EstimateOptions& estimate,
                       int threads) {
  if (estimate_bytes(size, rank, estimate, threads) < 1e7) return threads;
  const double available = available_memory();
  const double addresses = free_address_space();
  const auto fit = [&] {
    const double bytes = 1.25 * estimate_bytes(size, rank, estimate, threads);
    return bytes <= available && bytes + threads * kThreadAddresses <= addresses;
  };
  while (threads > 1 && !fit()) --threads;
  return threads;
}

void check_matrix_free(const ProblemSize& size, const EstimateOptions& estimate) {
  require_sampled_dim(size.dim);
  const double d = real(size.latent);
  const double parameters = d * real(size.dim + (size.free_means ? size.model_modes : 0));
  // Lanczos's basis, the batches, and the directions of the constraint and of symmetry.
  const double vectors = 8 * kBatches + 100 + 4 * real(estimate.spectrum.count) + 2 * d * d;
  require_memory(8 * (parameters * vectors + 3 * real(size.points) * real(size.dim) +
                      3 * real(size.latents) * d),
                 "lower data.latent_dim or data.dim, or use fewer points");
}

void check_size(const ProblemSize& size, const EstimateOptions& estimate, int threads,
                bool inputs_exist) {
  check_limits(size);
  if (estimate.method == Method::kMatrixFree ||
      (estimate.method == Method::kAuto && needs_matrix_free(size, size.latent, estimate))) {
    return check_matrix_free(size, estimate);
  }
  const bool direct = estimate.method == Method::kDirect;
  const Index rank = direct ? size.dim : size.latent;
  require_sampled_dim(rank);
  const double spanning = real(size.latent + (size.points > 0 ? size.points : size.latent));
  double values = direct ? 0 : real(size.dim) * spanning * (size.points > size.dim ? 2 : 1);
  if (!inputs_exist) values += real(size.latent) * real(2 * size.dim + size.latents);
  threads = affordable_threads(size, rank, estimate, threads);
  require_estimate_memory(8 * values + estimate_bytes(size, rank, estimate, threads), size, rank,
                          estimate.method);
}

void check_memory(const ProblemSize& size, Index rank, const EstimateOptions& estimate, int threads,
                  double backend_bytes) {
  require_sampled_dim(rank);
  require_estimate_memory(backend_bytes + estimate_bytes(size, rank, estimate, threads), size, rank,
                          estimate.method);
}

void validate_settings(const Loss& loss, Law law, bool points, const EstimateOptions& estimate) {
  for (const double t : {loss.t_low, loss.t_high}) {
    if (!(t > 0) || !std::isfinite(t)) {
      throw bad_input("loss.t holds {}; give a finite time above 0, such as 0.5", t);
    }
  }
  if (loss.t_low > loss.t_high) {
    throw bad_input("loss.t = [{}, {}] runs backwards; put the lower end first", loss.t_low,
                    loss.t_high);
  }
  if (points && loss.kind == LossKind::kScore) {
    throw bad_input(
        "loss.kind = \"score\" needs the true mixture, which data.points lacks; use \"denoising\"");
  }
  if (law == Law::kSubspace && loss.kind == LossKind::kDenoising) {
    throw bad_input("loss.kind = \"denoising\" needs data.law = \"forward\"; change the law{}",
                    points ? "" : ", or use loss.kind = \"score\"");
  }
  if (estimate.samples < 1 || estimate.samples > kMostSamples) {
    throw bad_input("estimate.samples is {}; give 1 to 1e18", estimate.samples);
  }
  if (estimate.sampler == Sampler::kSobol && estimate.samples > kMostSobolSamples) {
    throw bad_input(
        R"(estimate.samples is {}, and the Sobol sequences end at {}; lower it, or set estimate.sampler = "philox")",
        estimate.samples, kMostSobolSamples);
  }
  validate_stopping(estimate);
  validate_spectrum(estimate);
  if (estimate.method == Method::kExact && estimate.precision == Precision::kMixed) {
    throw bad_input(
        "estimate.method = \"exact\" runs in float64; drop estimate.precision = \"mixed\"");
  }
}

void validate_weights(const Vector& weights, Index modes, const char* table) {
  if (weights.size() == 0) return;
  if (weights.size() != modes) {
    throw bad_input("{}.weights has {} entries for {} modes; give one for each mode", table,
                    weights.size(), modes);
  }
  for (Index k = 0; k < modes; ++k) {
    if (weights(k) >= 0 && std::isfinite(weights(k))) continue;
    throw bad_input("{}.weights holds {} as entry {}; weights must be finite and at least 0", table,
                    weights(k), k + 1);
  }
  if (weights.maxCoeff() == 0) {
    throw bad_input("{}.weights are all 0; make at least one positive", table);
  }
}

void validate_model(const Model& model) {
  require_finite(model.basis, "model.basis");
  require_latent_rows(model.means, model.basis.cols(), "model.means");
  if (model.symmetric && model.means.rows() != 1) {
    throw bad_input(
        "model.means has {} rows, but with model.symmetric it is one row that stands for itself "
        "and its negative; give one row",
        model.means.rows());
  }
  validate_weights(model.weights, model.symmetric ? 2 : model.means.rows(), "model");
  if (model.constraint == Constraint::kNone) return;
  if (const double error = orthonormality_error(model.basis); !(error <= 1e-10)) {
    throw bad_input(
        "model.constraint = \"orthonormal\" needs orthonormal columns, and V'V of model.basis is "
        "{:.2g} off the identity; orthonormalise them or drop the constraint",
        error);
  }
  if (model.basis.size() == 1 && model.free == Free::kBasis) {
    throw bad_input(
        "model.constraint = \"orthonormal\" leaves a 1 x 1 basis no freedom; drop the constraint");
  }
}

void validate_for_sampling(const Data& data, const Loss& loss) {
  const bool points = data.points.size() > 0;
  if (points && data.law == Law::kSubspace) {
    throw bad_input("data.points has no subspace; use data.law = \"forward\"");
  }
  validate_settings({LossKind::kScore, loss.t_low, loss.t_high}, data.law, false, {});
  const Matrix shape_of_basis = points ? Matrix::Zero(data.points.cols(), 1) : data.basis;
  check_limits({shape_of_basis.rows(), shape_of_basis.cols(), data.means.rows(), 1,
                data.latents.rows(), data.points.rows()});
  validate_data(data, shape_of_basis);
}

void validate_reverse(const Reverse& reverse) {
  if (!(reverse.t_low > 0 && reverse.t_low < reverse.t_high && reverse.t_high <= 300)) {
    throw bad_input("sample.t is [{}, {}]; give a range above 0 and up to 300, such as [0.001, 8]",
                    reverse.t_low, reverse.t_high);
  }
  if (reverse.steps < 1 || reverse.steps > 1'000'000) {
    throw bad_input("sample.steps is {}; give 1 to 1e6", reverse.steps);
  }
}

void validate(const Problem& problem, const EstimateOptions& estimate) {
  validate_settings(problem.loss, problem.data.law, problem.data.points.size() > 0, estimate);
  check_limits(size_of(problem));
  validate_data(problem.data, problem.model.basis);
  validate_model(problem.model);
}

}  // namespace warmstart
