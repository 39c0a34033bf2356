// Teachers that are fitted to labelled data by least squares.
#pragma once

#include "host/finetune/linear.hpp"

namespace warmstart::finetune {

/// The least-squares teacher Sigma^+ E[x label], without eigenvalues below `cutoff` of the largest.
Vector fitted_teacher(const Covariance& sigma, const Vector& correlation, double cutoff);

struct FittedTeacher {
  Vector teacher;
  double cutoff;
};

/// The same for a sample. Without a cutoff, it takes the one that best predicts held-out rows.
FittedTeacher fitted_teacher(const Sample& sample, std::optional<double> cutoff);

}  // namespace warmstart::finetune
