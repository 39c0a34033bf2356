// The matrix types of the whole API.
#pragma once

#include <Eigen/Core>

namespace warmstart {

using Matrix = Eigen::MatrixXd;
using Vector = Eigen::VectorXd;

}  // namespace warmstart
