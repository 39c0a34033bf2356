// Results as text for people.
#pragma once

#include <string>

#include "host/commands/doctor/doctor.hpp"
#include "host/run/finished_run.hpp"

namespace warmstart::view {
std::string finetune_summary(const Json& result);
std::string sweep_summary(const Json& result);
}  // namespace warmstart::view

namespace warmstart::cli {
using view::finetune_summary;
using view::sweep_summary;

std::string hessian_summary(const Json& result);
std::string landscape_summary(const Json& result);
std::string train_summary(const Json& result);
std::string sample_summary(const Json& result);
std::string claims_summary(const Json& result);
std::string doctor_summary(const Diagnosis& diagnosis);

}  // namespace warmstart::cli
