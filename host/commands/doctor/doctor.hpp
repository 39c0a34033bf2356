// Describes the build and the machine, and checks each back end against closed forms.
#pragma once

#include "host/config/json.hpp"

namespace warmstart {

/// The facts as text, then `checks`, and whether all have `passed`. A check's error is relative to
/// the norm of what it computes.
Json diagnose(int threads);

std::string diagnosis_summary(const Json& diagnosis);

}  // namespace warmstart
