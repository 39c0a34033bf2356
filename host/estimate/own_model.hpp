// Checks of a user's own model, before any result rests on it.
#pragma once

#include "host/estimate/matrix_free.hpp"

namespace warmstart {

/// So many batches miss a kind that comes once in 50 less than 1% of the time.
inline constexpr std::uint64_t kFewestSurveyed = 256;

/// Sets the model's precision. Throws std::invalid_argument for what is certainly wrong, and
/// returns warnings of what may be.
std::vector<std::string> prepare_own_model(Objective& objective, const Vector& point,
                                           const EstimateOptions& estimate);

/// The matrix-free run of a model that has passed its checks, which gave `warnings`.
HessianResult analyze_own_model(Objective& objective, const Vector& point,
                                const EstimateOptions& estimate, const RunOptions& run,
                                const MatrixFreePlan& plan, std::vector<std::string> warnings,
                                const char* to_double = kUseDouble);

/// Throws std::invalid_argument if that run would not fit. An entry of its Lanczos basis takes
/// `basis_bytes` on the host.
void require_memory_for_ends(Index size, const SpectrumOptions& spectrum, Index basis_bytes = 8);

}  // namespace warmstart
