// A loss landscape and a point in it. Members carry the names of the keys in docs/reference.md.
#pragma once

#include "warmstart/matrix.hpp"

namespace warmstart {

enum class Law { kForward, kSubspace };
enum class Free { kBasis, kAll };
enum class Constraint { kNone, kOrthonormal };
enum class LossKind { kScore, kDenoising };

/// Either a mixture (basis and means) or points.
struct Data {
  Matrix basis;    ///< A, D x d
  Matrix means;    ///< one mode a row
  Vector weights;  ///< empty means equal; normalised on use
  Law law = Law::kForward;
  Matrix latents;  ///< if not empty, a finite data set: the points A z for each row z
  Matrix points;   ///< one point a row, instead of a mixture
};

struct Model {
  Matrix basis;            ///< V, D x d
  Matrix means;            ///< one mode a row
  Vector weights;          ///< empty means equal; normalised on use
  bool symmetric = false;  ///< `means` is one row, which stands for itself and its negative
  Free free = Free::kBasis;
  Constraint constraint = Constraint::kNone;
};

/// The mean over uniform t in [t_low, t_high]. Equal ends fix t.
struct Loss {
  LossKind kind = LossKind::kScore;
  double t_low = 0.5;
  double t_high = 0.5;
};

struct Problem {
  Data data;
  Model model;
  Loss loss;
};

}  // namespace warmstart
