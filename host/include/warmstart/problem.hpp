// A loss landscape and a point in it. Members carry the names of the keys in docs/reference.md.
#pragma once

#include <optional>
#include <vector>

#include "warmstart/matrix.hpp"

namespace warmstart {

enum class Law { kForward, kSubspace };
enum class Activation { kRelu, kTanh };
enum class Constraint { kNone, kOrthonormal };
enum class LossKind { kScore, kDenoising, kTeacher };
enum class Weighting { kScore, kNoise, kDenoiser, kV, kFlow, kEdm };
enum class Times { kUniform, kLogUniform, kLogNormal, kListed };

/// One part of a union. It has the next so many columns of the basis and rows of the means, and
/// those means are zero in every other column.
struct Subspace {
  Eigen::Index latent_dim = 0;
  Eigen::Index modes = 0;
};

/// Either a mixture (basis and means) or points.
struct Data {
  Matrix basis;    ///< A, D x d
  Matrix means;    ///< one mode a row
  Vector weights;  ///< empty means equal; normalised on use
  Law law = Law::kForward;
  Matrix latents;  ///< if not empty, a finite data set: the points A z for each row z
  Matrix points;   ///< one point a row, instead of a mixture
  std::vector<Subspace> subspaces = {};  ///< empty means one
  std::vector<Matrix> factors = {};      ///< L of each mode's covariance LL'; empty means I
};

/// The score R f(Wx + U e(t)) / sqrt(m), of which R alone is free.
struct Features {
  Matrix projection;  ///< W, m x D
  Matrix readout;     ///< R, D x m
  Activation activation = Activation::kRelu;
  Matrix embedding = {};  ///< U, m x 8; empty for a model of one time
  double t_low = 0;       ///< the times that it was trained on; 0 if they are not known
  double t_high = 0;
  Matrix noisy_data = {};  ///< draws of its data at t_high, one a row, from which it generates
};

/// The parts of a mixture that are parameters. The weights are so by their logarithms.
struct FreeBlocks {
  bool basis = false, means = false, factors = false, weights = false;
};

struct Model {
  Matrix basis;            ///< V, D x d
  Matrix means;            ///< one mode a row
  Vector weights;          ///< empty means equal; normalised on use
  bool symmetric = false;  ///< `means` is one row, which stands for itself and its negative
  FreeBlocks free = {.basis = true};
  Constraint constraint = Constraint::kNone;
  std::vector<Subspace> subspaces = {};  ///< as in Data
  std::vector<Matrix> factors = {};
  std::optional<Features> features = {};  ///< in place of all the above
};

/// The mean of w(t) |y|^2 over t in [t_low, t_high]. Equal ends fix t.
struct Loss {
  LossKind kind = LossKind::kScore;
  double t_low = 0.5;
  double t_high = 0.5;
  Weighting weighting = Weighting::kScore;
  double sigma_data = 0.5;  ///< for Weighting::kEdm
  Times times = Times::kUniform;
  double log_mean = -1.2;  ///< of ln(sigma / a), for Times::kLogNormal
  double log_deviation = 1.2;
  Vector listed = {};  ///< for Times::kListed, in place of t_low and t_high
};

struct Problem {
  Data data;
  Model model;
  Loss loss;
};

}  // namespace warmstart
