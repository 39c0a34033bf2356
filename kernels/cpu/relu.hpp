// A ReLU network in the CPU's memory.
#pragma once

#include "kernels/backend.hpp"
#include "kernels/cpu/tiles.hpp"
#include "kernels/relu.hpp"

namespace warmstart::kernels::cpu {

std::unique_ptr<ReluNetwork> open_relu(const ReluJob& job, int threads, const TileKernels& kernels);

}  // namespace warmstart::kernels::cpu
