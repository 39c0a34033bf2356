// Results as text for people.
#pragma once

#include <string>

#include "host/commands/doctor/doctor.hpp"
#include "host/run/report.hpp"

namespace warmstart::cli {

std::string hessian_summary(const Json& result);
std::string landscape_summary(const Json& result);
std::string train_summary(const Json& result);
std::string sample_summary(const Json& result);
std::string finetune_summary(const Json& result);
std::string sweep_summary(const Json& result);
std::string claims_summary(const Json& result);
std::string doctor_summary(const Diagnosis& diagnosis);

}  // namespace warmstart::cli
