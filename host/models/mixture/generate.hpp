// Data sets drawn from a mixture.
#pragma once

#include <cstdint>

#include "host/numerics/random.hpp"

namespace warmstart {

/// Turns a uniform number into a mode. Empty weights are equal.
class ModePicker {
 public:
  ModePicker(const Vector& weights, Index modes);
  Index operator()(double uniform) const;

 private:
  std::vector<double> cumulative_;
};

/// `count` latents from the mixture, one a row. A longer draw starts with a shorter one.
Matrix draw_latents(const Matrix& means, const Vector& weights, Index count, std::uint64_t seed,
                    kernels::Purpose purpose = kernels::Purpose::kFiniteData);

}  // namespace warmstart
