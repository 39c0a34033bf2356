// The keys and the files of a mixture.
#pragma once

#include "host/models/score/keys/family_keys.hpp"

namespace warmstart {

const FamilyKeys& mixture_model_keys();

}  // namespace warmstart
