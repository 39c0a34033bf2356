// What works on a model of any family. The public hessian(), train() and sample_model() are here
// too.
#pragma once

#include "host/models/mixture/parameters.hpp"
#include "host/runtime/backends.hpp"
#include "warmstart/train.hpp"

namespace warmstart {

/// hessian() and train() for callers that hold a back end. They ignore `run.backend`.
HessianResult hessian_any(const Workers& workers, const Problem& problem,
                          const EstimateOptions& estimate, const RunOptions& run = {});
TrainResult train_any(const Workers& workers, const Problem& problem, const Descent& descent,
                      const EstimateOptions& estimate, const RunOptions& run = {});

/// v -> H v, as product_of() gives it for a mixture.
std::function<Vector(const Vector&)> any_product(const std::shared_ptr<const HessianResult>& result,
                                                 Problem problem, const EstimateOptions& estimate,
                                                 int threads);

/// At each row of x, with one time for all or one for each. `center` is empty, or the mean that was
/// taken from the data before the model was trained. Throws std::invalid_argument for bad input.
Matrix model_score(const Model& model, const Vector& center, const Matrix& x, const Vector& t);

/// At which sample_model() begins if it is given no start.
double starting_time(const Model& model, double asked);

}  // namespace warmstart
