#include "host/models/score/keys/family_keys.hpp"

namespace warmstart {

ProblemSize ModelRecipe::checked_size(const Dimensions& dimensions, const DataRecipe* data) const {
  const ProblemSize size = data_size(dimensions, data);
  check_limits(size);
  return size;
}

void ModelRecipe::check_data(const Data& data, const Loss& loss,
                             const EstimateOptions& estimate) const {
  require_true_score(data, loss, false, estimate);
}

}  // namespace warmstart
