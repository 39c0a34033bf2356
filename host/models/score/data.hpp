// The data: draws from it on the host, and its part in a kernel's job.
#pragma once

#include <cstdint>

#include "host/models/score/frames.hpp"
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

/// Turns normal numbers into a latent of one of the data's modes.
class LatentLaw {
 public:
  explicit LatentLaw(const Data& data);

  /// `signal` times a latent of the mode, plus noise of this deviation within its subspace.
  [[nodiscard]] Vector draw(Index mode, const Vector& normals, double signal = 1,
                            double noise = 0) const;

 private:
  Matrix means_;
  std::vector<Frame> frames_;  // empty for a simple mixture
};

/// `count` latents from the data's mixture, one a row. A longer draw starts with a shorter one.
Matrix draw_latents(const Data& data, Index count, std::uint64_t seed,
                    kernels::Purpose purpose = kernels::Purpose::kFiniteData);

/// The clean points of finite data, one a row. Empty for a whole mixture.
Matrix training_points(const Data& data);

/// Gives a job of a known family its data, already restated_for_score(), and its times. Returns the
/// data's basis in the coordinates of `span`, which is empty for points.
Matrix set_data(kernels::Job& job, const Data& data, const Loss& loss, const Matrix& span);

}  // namespace warmstart
