#include "host/models/mixture/size.hpp"

#include <cmath>
#include "host/bad_input.hpp"
#include "host/estimate/batches.hpp"

namespace warmstart {
namespace {

/// What a thread reserves for its stack, its heap and BLAS, and mostly never touches.
constexpr double kThreadAddresses = 210e6;

Index core_rows(const ProblemSize& size, Index rank) {
  return (size.general && !size.free_basis ? 0 : rank * size.latent) + size.mode_parameters();
}

/// The bytes that an estimate takes when it samples `rank` dimensions, apart from the back end's.
double estimate_bytes(const ProblemSize& size, Index rank, const EstimateOptions& estimate,
                      int threads) {
  const double d = real(size.latent);
  const double r = real(rank);
  const double means = real(size.mode_parameters());
  const double core = std::pow(r * d + means, 2);
  const double sums = (r * r + r * d) * d * (d + 1) / 2 + means * (d * (2 * r + d) + 2 * means);
  const double batches = estimate.method == Method::kExact ? 2 : kBatches;
  const double workers = std::min(threads, kBatches);
  const double data = 3 * (real(size.points) * r + real(size.latents) * d);
  const double listed = estimate.spectrum.list_ends ? 4 * real(estimate.spectrum.count) : 0;
  // Each worker assembles a batch and multiplies it by the eigenvectors, beside the mean, its
  // eigenproblem and the basis of a restriction.
  const double copies = 1 + (estimate.terms ? 1 : 0) + (estimate.control != false ? 1 : 0);
  return 8 * (sums * (copies * (batches + 1) + 2 * workers) + core * (7 + 2 * workers) + data +
              (3 + listed) * real(size.dim) * d);
}

void require_sampled_dim(Index rank) {
  if (rank <= kMostSampledDim) return;
  throw bad_input(
      "this job samples {} dimensions, over the limit of {}; use estimate.method = \"reduced\" "
      "with a mixture or with fewer data.points",
      rank, kMostSampledDim);
}

}  // namespace

Index mode_parameters(const FreeBlocks& free, Index modes, Index widest, Index factor_columns) {
  return modes * ((free.means ? widest : 0) + (free.factors ? widest * factor_columns : 0) +
                  (free.weights ? 1 : 0));
}

ProblemSize size_of(const Problem& problem) {
  const Model& model = problem.model;
  const FreeBlocks free = model.free;
  ProblemSize size{.dim = model.basis.rows(),
                   .latent = model.basis.cols(),
                   .data_modes = problem.data.means.rows(),
                   .model_modes = model.symmetric ? 2 : model.means.rows(),
                   .latents = problem.data.latents.rows(),
                   .points = problem.data.points.rows(),
                   .free_means = free.means,
                   .free_basis = free.basis};
  if (!is_general(problem)) return size;
  Index widest = std::ranges::max(parts_of(model), {}, &Part::width).width;
  Index columns = model.factors.empty() ? widest : 0;
  for (const Matrix& factor : model.factors) columns = std::max(columns, factor.cols());
  const Index others = mode_parameters(free, size.model_modes, widest, columns);
  widest = std::max(widest, std::ranges::max(parts_of(problem.data), {}, &Part::width).width);
  size.general = {
      .data_latent = problem.data.basis.cols(), .widest = widest, .mode_parameters = others};
  return size;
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
  const double parameters = d * real(size.dim) + real(size.mode_parameters());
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
  const double spanning = real(size.latent + (size.points > 0 ? size.points : size.data_latent()));
  double values = direct ? 0 : real(size.dim) * spanning * (size.points > size.dim ? 2 : 1);
  if (!inputs_exist) values += real(size.latent) * real(2 * size.dim + size.latents);
  check_memory(size, rank, estimate, affordable_threads(size, rank, estimate, threads), 8 * values);
}

void check_memory(const ProblemSize& size, Index rank, const EstimateOptions& estimate, int threads,
                  double other_bytes) {
  require_sampled_dim(rank);
  std::string remedy = "lower data.latent_dim or data.dim";
  if (estimate.method == Method::kDirect && size.points == 0) {
    remedy = "use estimate.method = \"reduced\", or lower data.dim";
  } else if (size.mode_parameters() > rank * size.latent) {
    remedy = "use fewer model.means, or model.free = \"basis\"";
  } else if (size.points > 0) {
    remedy = "use fewer data.points or lower model.latent_dim";
  } else if (size.latents > size.dim) {
    remedy = "lower data.count";
  }
  require_memory(other_bytes + estimate_bytes(size, rank, estimate, threads), remedy);
  if (core_rows(size, rank) <= kMostEigenRows) return;
  throw bad_input(
      R"(the Hessian has {} rows, and LAPACK's limit is {}; use estimate.method = "matrix-free", or {})",
      core_rows(size, rank), kMostEigenRows, remedy);
}

bool is_general(const Problem& problem) {
  const auto& [data, model, loss] = problem;
  const bool listed = !data.subspaces.empty() || !model.subspaces.empty();
  return !is_simple(data) || !is_simple(model) || model.free.factors || model.free.weights ||
         (listed && data.points.size() == 0 && data.basis.cols() != model.basis.cols()) ||
         (loss.kind == LossKind::kScore && score_needs_factors(data));
}

}  // namespace warmstart
