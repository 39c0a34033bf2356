#include "host/models/mixture/validate.hpp"

#include "host/bad_input.hpp"

namespace warmstart {

void validate_model(const Model& model) {
  if (model.symmetric && model.means.rows() > 1) {
    throw bad_input(
        "model.means has {} rows, but with model.symmetric it is one row that stands for itself "
        "and its negative; give one row",
        model.means.rows());
  }
  validate_modes(model, model.symmetric ? 2 : model.means.rows(), "model");
  if (model.free.weights && model.weights.size() > 0 && model.weights.minCoeff() == 0) {
    throw bad_input(
        "model.weights holds a 0, and free weights are taken by their logarithms; make each "
        "positive, or leave them out of model.free");
  }
  if (model.constraint == Constraint::kNone) return;
  if (const double error = orthonormality_error(model.basis, parts_of(model));
      !(error <= kExactlyOrthonormal)) {
    throw bad_input(
        "model.constraint = \"orthonormal\" needs orthonormal columns, and V'V of model.basis is "
        "{:.2g} off the identity; orthonormalise them or drop the constraint",
        error);
  }
  if (model.basis.rows() == 1 && parameter_count(model) == 1 && model.free.basis) {
    throw bad_input(
        "model.constraint = \"orthonormal\" leaves a 1 x 1 basis no freedom; drop the constraint");
  }
}

void validate(const Problem& problem, const EstimateOptions& estimate) {
  validate_settings(problem.loss, problem.data.law, problem.data.points.size() > 0, estimate);
  const Data& data = problem.data;
  const Model& model = problem.model;
  check_limits(size_of(problem));
  const bool general = is_general(problem);
  if (data.points.size() == 0 && (data.basis.rows() != model.basis.rows() ||
                                  (!general && data.basis.cols() != model.basis.cols()))) {
    throw bad_input("data.basis is {} x {} but model.basis is {} x {}; make both dim x latent_dim",
                    data.basis.rows(), data.basis.cols(), model.basis.rows(), model.basis.cols());
  }
  validate_data(data, model.basis.rows());
  validate_model(model);
  require_true_score(data, problem.loss, model.symmetric, estimate);
  if (blocks_of(model).empty())
    throw bad_input("model.free leaves nothing free; free the basis, means, factors or weights");
  if (general) validate_general(model.symmetric, estimate);
}

}  // namespace warmstart
