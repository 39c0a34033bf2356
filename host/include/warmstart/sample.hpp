// Draws from the data and from a model, one sample a row. Both run on the CPU, and sample i depends
// on the seed and i alone. They throw as hessian() does.
#pragma once

#include "warmstart/hessian.hpp"

namespace warmstart {

/// x_t at the time or times of `loss`. For a mixture, these are the samples that the direct method
/// sees with this seed.
Matrix sample_data(const Data& data, const Loss& loss, std::int64_t count, std::uint64_t seed,
                   const RunOptions& run = {});

/// The reverse process, from t_high down to t_low. Without `start`, it begins where the model's
/// distribution is known: a mixture's where that is N(0, I), and that of trained features at their
/// noisy_data.
struct Reverse {
  double t_low = 1e-3;
  double t_high = 8;
  std::int64_t steps = 0;  ///< 0: 200 for the default range, and more for a longer one
  bool denoise = false;    ///< end with the model's estimate of the clean point
  Matrix start = {};       ///< where each sample is at t_high, one a row
};

Matrix sample_model(const Model& model, const Reverse& reverse, std::int64_t count,
                    std::uint64_t seed, const RunOptions& run = {});

}  // namespace warmstart
