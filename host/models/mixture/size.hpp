// The memory that a mixture's Hessian needs. The checks throw std::invalid_argument with a remedy.
#pragma once

#include "host/models/mixture/parameters.hpp"
#include "host/models/score/size.hpp"

namespace warmstart {

/// At least as many as there are, and as the kernels keep: they treat every mode like the largest.
Index mode_parameters(const FreeBlocks& free, Index modes, Index widest, Index factor_columns);

ProblemSize size_of(const Problem& problem);

/// Whether the problem needs the kernels for unions.
bool is_general(const Problem& problem);

/// Whether the automatic method should do without a Hessian of `rank` sampled dimensions.
bool needs_matrix_free(const ProblemSize& size, Index rank, const EstimateOptions& estimate);

/// How many of the threads the memory allows to analyze batches at once. The bits are the same.
int affordable_threads(const ProblemSize& size, Index rank, const EstimateOptions& estimate,
                       int threads);
void check_matrix_free(const ProblemSize& size, const EstimateOptions& estimate);

/// The limits, and memory for the least that the method's Hessian could need.
/// `inputs_exist` is false while the bases and the finite draw are still to be made.
void check_size(const ProblemSize& size, const EstimateOptions& estimate, int threads,
                bool inputs_exist);

/// Memory, once the number of sampled dimensions is known, with `other_bytes` beside the
/// estimate's own.
void check_memory(const ProblemSize& size, Index rank, const EstimateOptions& estimate, int threads,
                  double other_bytes);

}  // namespace warmstart
