// Describes the build and the machine, and checks each back end against closed forms.
#pragma once

#include <string>
#include <utility>
#include <vector>

namespace warmstart {

struct Check {
  std::string backend;
  std::string name;
  double error = 0;  // relative to the Hessian's norm
  double limit = 0;

  [[nodiscard]] bool passed() const { return error <= limit; }
};

struct Diagnosis {
  std::vector<std::pair<std::string, std::string>> facts;
  std::vector<Check> checks;

  [[nodiscard]] bool passed() const;
  [[nodiscard]] std::string json() const;
  [[nodiscard]] std::string summary() const;
};

Diagnosis diagnose(int threads);

}  // namespace warmstart
