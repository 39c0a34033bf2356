// The data: draws from it on the host, and its part in a kernel's job.
#pragma once

#include <cstdint>

#include "host/models/score/frames.hpp"
#include "host/numerics/random.hpp"

namespace warmstart {

/// `count` latents from the data's mixture, one a row. A longer draw starts with a shorter one.
Matrix draw_latents(const Data& data, Index count, std::uint64_t seed,
                    kernels::Purpose purpose = kernels::Purpose::kFiniteData);

/// The clean points of finite data, one a row. Empty for a whole mixture.
Matrix training_points(const Data& data);

/// Gives a job of a known family its data, already restated_for_score(), and its times. Returns the
/// data's basis in the coordinates of `span`, which is empty for points.
Matrix set_data(kernels::Job& job, const Data& data, const Loss& loss, const Matrix& span);

}  // namespace warmstart
