// What a few batches show about a network before its run: whether it repeats itself, how it rounds,
// and whether its products are derivatives of its gradient.
#pragma once

#include "host/models/network/network.hpp"

namespace warmstart {

/// How far results on one batch move when their rounding errors fall differently.
struct Jitter {
  double loss = 0;
  double gradient = 0;
  double product = 0;           // for a unit vector of high curvature
  double relative_product = 0;  // as a share of that product's length
};

struct Trial {
  Jitter jitter;
  double loss_tolerance = 0;     // between two evaluations of a batch, beside a share of the loss
  std::vector<bool> uses_block;  // whether any gradient or product showed it
  std::optional<double> missing_curvature;  // the share that products lack, in some direction
  bool same_inputs = false;                 // in all the first batches
};

/// Throws std::invalid_argument for a loss that does not repeat, and std::runtime_error for one
/// that is not finite.
Trial try_network(Network& network, const EstimateOptions& estimate, const RunOptions& run);

/// Throws std::runtime_error, which names the quantity and the usual causes.
void require_finite(bool finite, const char* name);

/// Throws std::invalid_argument unless two losses of one batch agree.
void require_same_loss(const Network& network, double first, double again, double tolerance);

}  // namespace warmstart
