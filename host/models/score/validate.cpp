#include "host/models/score/validate.hpp"

#include <cmath>

#include "host/bad_input.hpp"
#include "host/estimate/options.hpp"
#include "host/models/score/integrand.hpp"
#include "host/models/score/subspaces.hpp"
#include "host/models/score/times.hpp"

namespace warmstart {
namespace {

void require_latent_rows(const Matrix& m, Index latent, const std::string& key) {
  if (m.rows() == 0 || m.cols() != latent) {
    throw bad_input("{} is {} x {}; give at least one row of latent_dim = {} numbers", key,
                    m.rows(), m.cols(), latent);
  }
  require_finite(m, key);
}

}  // namespace

template <class Mixture>
void validate_modes(const Mixture& mixture, Index modes, const char* table) {
  require_finite(mixture.basis, fmt::format("{}.basis", table));
  require_latent_rows(mixture.means, mixture.basis.cols(), fmt::format("{}.means", table));
  validate_weights(mixture.weights, modes, table);
  const std::vector<Part> parts = parts_of(mixture);
  const Part& last = parts.back();
  if (std::ranges::any_of(parts,
                          [](const Part& part) { return part.width < 1 || part.modes < 1; }) ||
      last.column + last.width != mixture.means.cols() ||
      last.row + last.modes != mixture.means.rows()) {
    throw bad_input(
        "{0}.subspaces do not fit the {1} x {2} {0}.means; give each at least one mode and one "
        "column, and let them add up",
        table, mixture.means.rows(), mixture.means.cols());
  }
  if (!mixture.factors.empty() && std::ssize(mixture.factors) != mixture.means.rows()) {
    throw bad_input("{}.factors has {} matrices for {} modes; give one for each mode", table,
                    mixture.factors.size(), mixture.means.rows());
  }
  for_each_mode(parts, [&](Index k, const Part& part) {
    const auto mean = mixture.means.row(k);
    if (!mean.head(part.column).isZero(0) ||
        !mean.tail(mean.size() - part.column - part.width).isZero(0))
      throw bad_input("row {} of {}.means is not zero outside its subspace's columns; make it so",
                      k + 1, table);
    const Matrix factor = factor_of(mixture, k, part);
    if (factor.rows() != part.width || factor.cols() < 1 || factor.cols() > kMostLatent) {
      throw bad_input(
          "matrix {} of {}.factors is {} x {}; give latent_dim = {} rows, and 1 to {} columns",
          k + 1, table, factor.rows(), factor.cols(), part.width, kMostLatent);
    }
    require_finite(factor, fmt::format("{}.factors", table));
  });
}
template void validate_modes(const Model& mixture, Index modes, const char* table);

void require_finite(const Matrix& m, const std::string& key) {
  if (m.allFinite()) return;
  for (Index i = 0; i < m.rows(); ++i) {
    for (Index j = 0; j < m.cols(); ++j) {
      if (std::isfinite(m(i, j))) continue;
      throw bad_input("{} holds {} in row {}, column {}; every entry must be a finite number", key,
                      m(i, j), i + 1, j + 1);
    }
  }
}

void validate_data(const Data& data, Index dim) {
  if (data.points.size() > 0) {
    if (data.basis.size() + data.means.size() + data.weights.size() + data.latents.size() > 0 ||
        !data.subspaces.empty() || !data.factors.empty()) {
      throw bad_input("data.points replaces the mixture; leave the other matrices of data empty");
    }
    if (data.points.cols() != dim) {
      throw bad_input("data.points has {} columns but the model has dim = {}; give one point a row",
                      data.points.cols(), dim);
    }
    require_finite(data.points, "data.points");
    return;
  }
  if (data.basis.rows() != dim || data.basis.cols() == 0) {
    throw bad_input("data.basis is {} x {} but the model has dim = {}; make it dim x latent_dim",
                    data.basis.rows(), data.basis.cols(), dim);
  }
  validate_modes(data, data.means.rows(), "data");
  if (data.latents.size() == 0) return;
  require_latent_rows(data.latents, data.basis.cols(), "data.latents");
  if (data.law == Law::kSubspace && data.subspaces.size() > 1) {
    throw bad_input(
        R"(data.law = "subspace" does not apply to a finite draw from several subspaces; use "forward", or remove data.count)");
  }
}

void refuse_quadrature(const EstimateOptions& estimate, const char* subject) {
  constexpr const char* kSimple = "one subspace with unit covariances and fixed weights";
  if (estimate.method == Method::kExact) {
    throw bad_input(
        R"(estimate.method = "exact" (quadrature) is for {}, and does not apply to {}; use "auto")",
        kSimple, subject);
  }
}

void with_data_called(const std::string& table, const std::function<void()>& check) {
  try {
    check();
  } catch (const std::invalid_argument& error) {
    std::string text = error.what();
    for (std::size_t at = 0; (at = text.find("data.", at)) != std::string::npos;
         at += table.size()) {
      if (at == 0 || text[at - 1] == ' ') text.replace(at, 4, table);
    }
    throw std::invalid_argument(text);
  }
}

void validate_settings(const Loss& loss, Law law, bool points, const EstimateOptions& estimate) {
  validate_times(loss);
  if (points && loss.kind != LossKind::kDenoising) {
    throw bad_input(
        R"(loss.kind = "{}" needs the true mixture, which data.points lacks; use "denoising")",
        loss.kind == LossKind::kScore ? "score" : "teacher");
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

void validate_weights(const Vector& weights, Index modes, const char* table, bool whole) {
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
  if (whole && weights.maxCoeff() == 0) {
    throw bad_input("{}.weights are all 0; make at least one positive", table);
  }
}

void validate_for_sampling(const Data& data, const Loss& loss) {
  const bool points = data.points.size() > 0;
  if (points && data.law == Law::kSubspace) {
    throw bad_input("data.points has no subspace; use data.law = \"forward\"");
  }
  validate_times(loss);
  const Index dim = points ? data.points.cols() : data.basis.rows();
  const Index widest = points ? 1 : std::ranges::max(parts_of(data), {}, &Part::width).width;
  check_limits(
      {.dim = dim,
       .latent = 1,
       .data_modes = data.means.rows(),
       .model_modes = 1,
       .latents = data.latents.rows(),
       .points = data.points.rows(),
       .general = ProblemSize::General{.data_latent = data.basis.cols(), .widest = widest}});
  validate_data(data, dim);
}

void validate_reverse(const Reverse& reverse) {
  if (!(reverse.t_low > 0 && reverse.t_low < reverse.t_high && reverse.t_high <= 300)) {
    throw bad_input("sample.t is [{}, {}]; give a range above 0 and up to 300, such as [0.001, 8]",
                    reverse.t_low, reverse.t_high);
  }
  if (reverse.steps < 0 || reverse.steps > 1'000'000) {
    throw bad_input("sample.steps is {}; give 1 to 1e6", reverse.steps);
  }
}

void validate_general(bool symmetric, const EstimateOptions& estimate) {
  constexpr const char* kSubject = "subspaces, factors or free weights";
  if (symmetric)
    throw bad_input("model.symmetric does not apply to {}; remove it, and give both means",
                    kSubject);
  refuse_quadrature(estimate, kSubject);
}

std::string score_obstacle(const Data& data, bool symmetric, const EstimateOptions& estimate) {
  const char* setting = nullptr;
  if (estimate.method == Method::kExact) setting = R"(estimate.method = "exact")";
  if (symmetric) setting = "model.symmetric";
  if (data.law == Law::kSubspace) setting = R"(data.law = "subspace")";
  if (setting == nullptr || !score_needs_factors(data)) return "";
  return fmt::format("with {}, the true score needs orthonormal columns in data.basis", setting);
}

void require_true_score(const Data& data, const Loss& loss, bool symmetric,
                        const EstimateOptions& estimate) {
  if (loss.kind != LossKind::kScore) return;
  const std::string obstacle = score_obstacle(data, symmetric, estimate);
  if (obstacle.empty()) return;
  throw bad_input(
      R"({}; make them so, or set loss.kind = "teacher" to imitate a model that has this basis)",
      obstacle);
}

bool is_tuned(const Descent& descent) {
  return !descent.frozen_subspaces.empty() || descent.anchor != 0 || descent.rank != 0;
}

double merit_of(const HistoryRow& row, const Data& data) {
  return row.held_out.value_or(data.points.size() > 0 ? NAN : row.loss);
}

void check_early_stopping(const Descent& descent, const Data& data, const std::string& table) {
  if (descent.early_stopping && data.points.size() > 0 && !descent.held_out) {
    throw bad_input("{}.early_stopping needs a held-out loss; give held_out beside the points",
                    table);
  }
}

void check_records(const Descent& descent, bool points, const std::string& table) {
  if (descent.eigenvalues_every < 0)
    throw bad_input("{}.eigenvalues_every cannot be used; give 0 or more", table);
  if (descent.keep_every < 0)
    throw bad_input("{}.keep_every cannot be used; give 0 or more", table);
  if (const auto& target = descent.target_error) {
    if (!(*target > 0 && std::isfinite(*target)))
      throw bad_input("{}.target_error is {}; give a number above 0", table, *target);
    if (points)
      throw bad_input(
          "{}.target_error needs the true mixture, which data.points lacks; remove it, and read "
          "the held-out loss",
          table);
  }
}

}  // namespace warmstart
