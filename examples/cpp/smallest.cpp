// One Gaussian in 8 dimensions, at half the true basis. The smallest eigenvalue is -3.
#include <cmath>
#include <iostream>
#include <warmstart/hessian.hpp>

int main() try {
  warmstart::Problem problem;
  problem.data.basis = warmstart::Matrix::Identity(8, 5);
  problem.data.means = problem.model.means = warmstart::Matrix::Zero(1, 5);
  problem.model.basis = 0.5 * problem.data.basis;
  problem.loss.t_low = problem.loss.t_high = std::log(2.0) / 2;

  const warmstart::HessianResult result = warmstart::hessian(problem);
  const warmstart::Interval& smallest = result.hessian.smallest;
  std::cout << smallest.value << " in [" << smallest.low.value() << ", " << smallest.high.value()
            << "] on " << result.device << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
