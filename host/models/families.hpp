// The families of score models. The public hessian(), train() and sample_model() choose among them.
#pragma once

#include "host/models/score/family.hpp"

namespace warmstart {

const std::vector<const Family*>& families();
const Family& family_of(const Model& model);

/// At each row of x, with one time for all or one for each. `center` is empty, or the mean that was
/// taken from the data before the model was trained. Throws std::invalid_argument for bad input.
Matrix model_score(const Model& model, const Vector& center, const Matrix& x, const Vector& t);

}  // namespace warmstart
