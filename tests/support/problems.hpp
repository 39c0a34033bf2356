// Problems that several tests share, and ways to compare results.
#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "host/numerics/linalg.hpp"
#include "warmstart/hessian.hpp"

namespace warmstart::test {

/// Where signal and noise are equal: a^2 = sigma^2 = 1/2 and c = 1.
inline const double kEvenTime = std::log(2.0) / 2;

Matrix gaussian(Index rows, Index columns, std::mt19937_64& random);

/// Orthonormal A, V near it, and the same means in data and model; t = 0.5.
Problem mixture(Index dim, Index latent, Index modes, std::uint64_t seed = 0, double spread = 1.5);

/// One mode at zero, orthonormal A, V = scale A, at kEvenTime.
Problem one_gaussian(double scale, Index dim = 8, Index latent = 5);

Problem at_time(Problem problem, double t);
Problem with_free_means(Problem problem);

Matrix dense(const HessianResult& result);

/// Every eigenvalue, repeated by its multiplicity.
Vector all_eigenvalues(const HessianResult& result);

/// The spectral norm for a symmetric matrix, else the Euclidean one. NaN if any entry is.
double norm(const Matrix& m);

/// Whether norm(found - wanted) <= tolerance. Shapes that differ and NaN fail.
testing::AssertionResult near(const Matrix& found, const Matrix& wanted, double tolerance);

bool covers(const Interval& interval, double value);
double width(const Interval& interval);
bool warns(const HessianResult& result, const std::string& words);

}  // namespace warmstart::test
