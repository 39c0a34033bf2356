// A paper's statements, each beside what this program computes, and the verdicts that follow.
#pragma once

#include <fmt/format.h>

#include <string>
#include <vector>

#include "host/numerics/statistics.hpp"
#include "warmstart/hessian.hpp"

namespace warmstart {

struct Figure {
  std::string label;
  std::string published;  // empty where the paper gives no number
  double value = 0;
  double error = 0;
};

struct Claim {
  std::string name;
  std::string statement;
  std::vector<Figure> figures = {};
  std::string verdict = {};  // follows from the figures; starts with "holds" or "fails"
};

/// Of Yang, Li, Jiang, Chen and Li's paper on few-shot diffusion. Runs on the CPU.
std::vector<Claim> diffusion_claims(const RunOptions& run);

/// Of Shachaf, Brutzkus and Globerson's paper on fine-tuning with linear teachers. Likewise.
std::vector<Claim> finetuning_claims(const RunOptions& run);

namespace claims {

/// A difference is clear once it is this many times its error.
inline constexpr double kClearErrors = 3;

inline Figure mean_figure(const std::string& label, const RunningMean& mean,
                          const std::string& published = "") {
  return {label, published, mean.mean(), mean.standard_error()};
}

/// The power p in value ~ x^p, with the error that the values' errors cause.
Figure fitted_power(const std::string& label, const std::vector<double>& x,
                    const std::vector<Figure>& values);

inline bool clearly_above(const Figure& a, const Figure& b = {}) {
  return a.value - b.value > kClearErrors * (a.error + b.error);
}

/// The one rule for a bound: it holds unless a figure clearly passes it.
/// A statement that needs mending fails as printed, and its verdict may then say what would hold.
inline bool within(const Figure& figure, double bound) {
  return figure.value - bound <= kClearErrors * figure.error;
}

inline std::string holds_if(bool sound) { return sound ? "holds" : "fails"; }

/// The larger of the two. NaN wins, so that it reaches the verdict.
inline double worse(double a, double b) { return a >= b || a != a ? a : b; }

}  // namespace claims
}  // namespace warmstart
