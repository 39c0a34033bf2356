// The same problem in the few dimensions that matter, and the way back.
#pragma once

#include "host/models/mixture/parameters.hpp"
#include "host/models/score/frames.hpp"
#include "warmstart/hessian.hpp"

namespace warmstart {

/// An orthonormal basis Q of span(V, A), or of span(V, points). Empty if that is the whole space.
Matrix relevant_span(const Matrix& basis, const Data& data);

/// A model's means, with both signs if it is symmetric.
Matrix with_both_signs(const Matrix& means, bool symmetric);

class ControlMean;

/// A valid problem in the coordinates that are sampled.
struct SampledProblem {
  /// In the coordinates of `span`'s columns; an empty `span` keeps the problem's own.
  SampledProblem(const Problem& problem, const Matrix& span);

  Model model;         // with its basis in the sampled coordinates
  Model truth;         // likewise the data's mixture, as a model; empty for points
  Matrix basis;        // Q'V
  Matrix data_basis;   // Q'A, after any restated_for_score(); empty for points
  Matrix given_basis;  // Q'A as the problem has it, for the errors that are reported
  Matrix means;        // the model's, with both signs written out if it is symmetric
  bool symmetric;
  bool free_basis;
  bool orthonormal;  // never with a frozen basis
  Index outside;     // the rows of a free basis that are left out, D - r
  kernels::Job job;
  std::shared_ptr<const ControlMean> control_mean;  // if the job has a control

  std::vector<Part> parts, data_parts;
  std::vector<Frame> frames, data_frames;  // in a union
  Index mode_parameters;                   // all but the basis's

  /// Another point of the same problem, with its basis in the sampled coordinates.
  void move_to(Model point);

  /// Whether it takes the kernels for unions.
  [[nodiscard]] bool general() const { return !job.shape.simple(); }

  /// Rows of the means that are parameters.
  [[nodiscard]] Index free_rows() const;

  /// The parameters of the core: the small basis if it is free, then the others.
  [[nodiscard]] Index basis_parameters() const { return free_basis ? basis.size() : 0; }
  [[nodiscard]] Index core_size() const { return basis_parameters() + mode_parameters; }
};

/// With one of the dimensions that the reduction left out, which brings the spare block into
/// products. It keeps no control's mean.
SampledProblem with_spare_row(SampledProblem sampled);

/// B'x0 for each centre's own point x0, one a column. Not for the modes of a union.
Matrix centres_in(const SampledProblem& sampled, const Matrix& basis);

/// A vector over the core's parameters, in full coordinates.
Vector lift(const Matrix& span, Index latent, const Vector& sampled);

/// The product with a vector in full coordinates.
Vector reduced_product(const Matrix& span, const Curvature& curvature, const Vector& v);

/// For each full coordinate, the standard error of the mean of the lifted columns.
Vector lifted_standard_errors(const Matrix& span, Index latent, const Matrix& sampled, int threads);

}  // namespace warmstart
