// A problem's sizes, and their limits.
#pragma once

#include <optional>

#include "host/numerics/linalg.hpp"
#include "host/runtime/machine.hpp"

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

/// Throws std::invalid_argument with a remedy.
void check_limits(const ProblemSize& size);

}  // namespace warmstart
