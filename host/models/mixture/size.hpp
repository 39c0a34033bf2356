// A problem's sizes, their limits and the memory that they need. The checks throw
// std::invalid_argument with a remedy.
#pragma once

#include "host/models/mixture/parameters.hpp"
#include "host/runtime/machine.hpp"
#include "warmstart/hessian.hpp"

namespace warmstart {

inline constexpr Index kMostDim = 1'000'000;
inline constexpr Index kMostSampledDim = 32'768;
inline constexpr Index kMostLatent = 64;
inline constexpr Index kMostModes = 1024;
inline constexpr Index kMostPoints = 1'000'000'000;

/// Products of sizes can overflow an integer.
inline double real(Index n) { return static_cast<double>(n); }

/// A problem's sizes, which a file reveals before its matrices exist.
struct ProblemSize {
  Index dim = 0;
  Index latent = 0;
  Index data_modes = 0;
  Index model_modes = 0;  // 2 for a symmetric model
  Index latents = 0;      // points in a finite draw
  Index points = 0;       // the user's own points
  bool free_means = false;
  bool free_basis = true;

  /// What else a problem has if it is_general(). Its `latent` is then that of all the model's
  /// subspaces together.
  struct General {
    Index data_latent = 0;
    Index widest = 0;  // of any subspace
    Index mode_parameters = 0;
  };
  std::optional<General> general = {};

  /// All but the basis's.
  [[nodiscard]] Index mode_parameters() const {
    return general ? general->mode_parameters : (free_means ? model_modes * latent : 0);
  }
  [[nodiscard]] Index data_latent() const { return general ? general->data_latent : latent; }
};

/// At least as many as there are, and as the kernels keep: they treat every mode like the largest.
Index mode_parameters(const FreeBlocks& free, Index modes, Index widest, Index factor_columns);

ProblemSize size_of(const Problem& problem);

void check_limits(const ProblemSize& size);

/// Whether the automatic method should do without a Hessian of `rank` sampled dimensions.
bool needs_matrix_free(const ProblemSize& size, Index rank, const EstimateOptions& estimate);

/// How many of the threads the memory allows to analyze batches at once. The bits are the same.
int affordable_threads(const ProblemSize& size, Index rank, const EstimateOptions& estimate,
                       int threads);
void check_matrix_free(const ProblemSize& size, const EstimateOptions& estimate);

/// The limits, and memory for the least that the method's Hessian could need.
/// `inputs_exist` is false while the bases and the finite draw are still to be made.
void check_size(const ProblemSize& size, const EstimateOptions& estimate, int threads,
                bool inputs_exist);

/// Memory, once the number of sampled dimensions and the back end's share are known.
void check_memory(const ProblemSize& size, Index rank, const EstimateOptions& estimate, int threads,
                  double backend_bytes);

}  // namespace warmstart
