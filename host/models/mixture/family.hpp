// Gaussian mixtures on one subspace, or on a union of them.
#pragma once

#include "host/models/score/family.hpp"

namespace warmstart {

const Family& mixture_family();

}  // namespace warmstart
