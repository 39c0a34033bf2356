// Results as text for people.
#pragma once

#include <string>

#include "host/experiment/doctor.hpp"
#include "warmstart/hessian.hpp"

namespace warmstart::cli {

std::string summary(const Problem& problem, const HessianResult& result);
std::string summary(const Diagnosis& diagnosis);

}  // namespace warmstart::cli
