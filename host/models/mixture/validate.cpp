#include "host/models/mixture/validate.hpp"

#include <cmath>

#include "host/bad_input.hpp"
#include "host/estimate/options.hpp"
#include "host/models/mixture/integrand.hpp"
#include "host/models/mixture/times.hpp"

namespace warmstart {
namespace {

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

void validate_settings(const Loss& loss, Law law, bool points, const EstimateOptions& estimate) {
  validate_times(loss);
  if (points && loss.kind == LossKind::kScore) {
    throw bad_input(
        "loss.kind = \"score\" needs the true mixture, which data.points lacks; use \"denoising\"");
  }
  if (law == Law::kSubspace && loss.kind == LossKind::kDenoising) {
    throw bad_input("loss.kind = \"denoising\" needs data.law = \"forward\"; change the law{}",
                    points ? "" : ", or use loss.kind = \"score\"");
  }
  validate_options(estimate);
  if (estimate.sampler == Sampler::kSobol && estimate.samples > kMostSobolSamples) {
    throw bad_input(
        R"(estimate.samples is {}, and the Sobol sequences end at {}; lower it, or set estimate.sampler = "philox")",
        estimate.samples, kMostSobolSamples);
  }
  if (estimate.stop.any() &&
      (estimate.method == Method::kExact || estimate.method == Method::kMatrixFree)) {
    throw bad_input(
        R"([stop] needs estimate.method "auto", "reduced" or "direct"; remove it, or change the method)");
  }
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
  validate_times(loss);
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
