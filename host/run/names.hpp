// How files and results spell the enumerations, in each enumeration's order.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "warmstart/train.hpp"

namespace warmstart {

using Names = std::vector<std::string_view>;

/// Values of sample.from and scan.x.vary.
enum class Origin { kData, kModel };
enum class Vary { kBasis, kMeans, kBasisScale, kMeansScale };

/// Values of network.kind, network.init, descent.method, task.inputs.distribution and a teacher's
/// along.
enum class NetworkKind { kLinear, kDeepLinear, kRelu };
enum class Init { kBalanced, kGaussian };
enum class Dynamics { kAuto, kLayers, kRecursion, kFlow };
enum class InputLaw { kGaussian, kSphere };
enum class Along { kAny, kTop, kBottom };

/// Of a swept range.
enum class Scale { kLinear, kLog };

inline Names names_of(Origin /*tag*/) { return {"data", "model"}; }
inline Names names_of(Vary /*tag*/) { return {"basis", "means", "basis_scale", "means_scale"}; }
inline Names names_of(NetworkKind /*tag*/) { return {"linear", "deep-linear", "relu"}; }
inline Names names_of(Init /*tag*/) { return {"balanced", "gaussian"}; }
inline Names names_of(Dynamics /*tag*/) { return {"auto", "layers", "recursion", "flow"}; }
inline Names names_of(InputLaw /*tag*/) { return {"gaussian", "sphere"}; }
inline Names names_of(Along /*tag*/) { return {"any", "top", "bottom"}; }
inline Names names_of(Stop /*tag*/) {
  return {"tolerance", "noise", "rounding", "steps", "diverged"};
}
inline Names names_of(Law /*tag*/) { return {"forward", "subspace"}; }
inline Names names_of(Free /*tag*/) { return {"basis", "all"}; }
inline Names names_of(Constraint /*tag*/) { return {"none", "orthonormal"}; }
inline Names names_of(LossKind /*tag*/) { return {"score", "denoising"}; }
inline Names names_of(Method /*tag*/) {
  return {"auto", "reduced", "direct", "exact", "matrix-free"};
}
inline Names names_of(Sampler /*tag*/) { return {"philox", "sobol"}; }
inline Names names_of(Scale /*tag*/) { return {"linear", "log"}; }
inline Names names_of(Quantity /*tag*/) { return {"smallest", "loss", "gradient"}; }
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
