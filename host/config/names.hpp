// How files and results spell the enumerations, in each enumeration's order.
#pragma once

#include <string>

#include "host/config/keys.hpp"
#include "warmstart/train.hpp"

namespace warmstart {

inline Names names_of(Stop /*tag*/) {
  return {"tolerance", "noise", "rounding", "steps", "diverged", "callback", "best"};
}
inline Names names_of(OptimizerKind /*tag*/) { return {"gd", "momentum", "adam"}; }
inline Names names_of(Law /*tag*/) { return {"forward", "subspace"}; }
inline Names names_of(Activation /*tag*/) { return {"relu", "tanh"}; }
inline Names names_of(Constraint /*tag*/) { return {"none", "orthonormal"}; }
inline Names names_of(LossKind /*tag*/) { return {"score", "denoising", "teacher"}; }
inline Names names_of(Weighting /*tag*/) {
  return {"score", "noise", "denoiser", "v", "flow", "edm"};
}
inline Names names_of(Times /*tag*/) {
  return {"uniform", "log-uniform", "log-normal"};
}  // or a list
inline Names names_of(Method /*tag*/) {
  return {"auto", "reduced", "direct", "exact", "matrix-free"};
}
inline Names names_of(Sampler /*tag*/) { return {"philox", "sobol", "auto"}; }
inline Names names_of(Quantity /*tag*/) { return {"smallest", "loss", "gradient", "largest"}; }
inline Names names_of(StopReason /*tag*/) {
  return {"error", "sign", "seconds", "samples", "rounding"};
}
inline Names names_of(Precision /*tag*/) { return {"auto", "mixed", "double"}; }
inline Names names_of(Verdict /*tag*/) { return {"convex", "nonconvex", "unresolved"}; }

template <class Enum>
std::string name_of(Enum value) {
  return std::string(names_of(value)[static_cast<int>(value)]);
}

}  // namespace warmstart
