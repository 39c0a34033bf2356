// `sample`: noisy data, or points that a model generates.
#pragma once

#include "host/numerics/linalg.hpp"
#include "host/view/view.hpp"

namespace warmstart {

Command sample_command();

namespace view {

const View& sample_view();

/// For the terminal, from the object that holds `memorized`.
std::string memorized_text(const Json& holder);

/// Likewise for `wasserstein`.
std::string wasserstein_text(const Json& holder);

/// A figure of one of that many equal blocks of samples.npy, with the real points that the run
/// saved.
void add_samples_beside_data(const SavedRun& run, Index block, Index blocks, Page& page);

/// A figure of as many equal blocks of samples.npy as there are labels.
void add_samples(const SavedRun& run, const std::vector<std::string>& labels, Page& page);

}  // namespace view
}  // namespace warmstart
