// A plain reference that shares no code and no derivative formula with the product. It knows the
// random stream and the definition of the loss, in long double, and differentiates mechanically.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "warmstart/problem.hpp"

namespace warmstart::test::reference {

using Exact = long double;
using Column = Eigen::Matrix<Exact, Eigen::Dynamic, 1>;

std::array<std::uint32_t, 4> philox(std::array<std::uint32_t, 4> counter, std::uint64_t key);

struct Sample {
  Exact t = 0;
  Column x;
  Column target;
  Exact weight = 1;
};

/// Samples first, ..., first + count - 1 of the direct method.
std::vector<Sample> draw(const Problem& problem, std::uint64_t seed, std::uint64_t first,
                         std::uint64_t count);

Exact loss(const Problem& problem, const std::vector<Sample>& samples);

struct Derivatives {
  double loss = 0;
  Vector gradient;
  Matrix hessian;
  Matrix squared;  // the mean of Y'Y, where Y is the Jacobian of the residual; not by differences
};

/// Of the mean loss over the samples, ignoring any constraint.
Derivatives by_finite_differences(const Problem& problem, const std::vector<Sample>& samples);

/// The same by hyper-dual numbers, which have no step and so are exact to rounding.
Derivatives by_dual_numbers(const Problem& problem, const std::vector<Sample>& samples);

}  // namespace warmstart::test::reference
