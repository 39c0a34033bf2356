// Each mode along the eigenvectors of its covariance, where its density at any time is diagonal.
#pragma once

#include "host/models/score/subspaces.hpp"
#include "kernels/mixture.hpp"

namespace warmstart {

struct Frame {
  Frame(const Part& place, const Vector& own_mean, Matrix own_factor);

  Part part;
  Matrix factor;
  Matrix axes;       // the eigenvectors, from the largest variance down
  Vector variances;  // along them
  Vector mean;       // likewise
};

/// One for each mode of Data or a Model.
template <class Mixture>
std::vector<Frame> frames_of(const Mixture& mixture) {
  std::vector<Frame> frames;
  for_each_mode(parts_of(mixture), [&](Index k, const Part& part) {
    frames.emplace_back(part, mixture.means.row(k).segment(part.column, part.width),
                        factor_of(mixture, k, part));
  });
  return frames;
}

/// The most columns that a subspace has.
int widest(const std::vector<Frame>& frames);

/// As the kernels take them. Empty weights are equal.
kernels::Mixture packed(const std::vector<Frame>& frames, const Vector& weights);
kernels::Mixture packed(const Matrix& means, const Vector& weights);  // with unit covariances

/// Weights that add up to 1; equal ones for an empty vector.
Vector normalized_weights(const Vector& weights, Index modes);

}  // namespace warmstart
