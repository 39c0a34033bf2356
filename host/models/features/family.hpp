// Random features, whose readout alone is free.
#pragma once

#include "host/models/score/family.hpp"

namespace warmstart {

const Family& feature_family();

}  // namespace warmstart
