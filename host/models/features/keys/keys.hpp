// The keys, the files and the results of random features.
#pragma once

#include "host/models/score/keys/family_keys.hpp"

namespace warmstart {

const FamilyKeys& feature_keys();

}  // namespace warmstart
