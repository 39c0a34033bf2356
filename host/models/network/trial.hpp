// What a few batches show about a network before its run: whether it repeats itself, how it rounds,
// whether its products are derivatives of its gradient, and how many batches the run needs.
#pragma once

#include "host/models/network/network.hpp"

namespace warmstart {

/// How far results on one batch move when their rounding errors fall differently.
struct Jitter {
  double loss = 0;
  double gradient = 0;
  double product = 0;           // for a unit vector of high curvature
  double relative_product = 0;  // as a share of that product's length
  double quotient = 0;          // of v'Hv, for that vector
  double arithmetic = 0;        // the rounding unit, which autocast makes coarser than the weights'
};

/// Why autodiff's Hessian may not be the expected loss's.
enum class Unchecked { kNo, kKinks, kCoarse, kUnclear };

struct Trial {
  Jitter jitter;
  double loss_tolerance = 0;     // between two evaluations of a batch, beside a share of the loss
  std::vector<bool> uses_block;  // whether any gradient or product showed it
  Unchecked unchecked = Unchecked::kNo;
  bool same_inputs = false;   // in all the first batches
  bool exact = false;         // every pass over the data is the same, and the run takes one
  double rarity = 0;          // the squared skewness of a batch's loss or product
  std::uint64_t batches = 0;  // the fewest that a look may take
};

/// Throws std::invalid_argument for a loss that does not repeat, whose products are wrong or whose
/// batches are too skewed, and std::runtime_error for one that is not finite.
Trial try_network(Network& network, const EstimateOptions& estimate, const RunOptions& run);

/// The few checks that one eigenvalue needs, along its unit vector v and on the first of these
/// batches. The others get a say if the products seem wrong. Throws as try_network() does.
Jitter try_along(Network& network, const std::vector<BatchRange>& batches, const DeviceVector& v);

/// The least share of the Hessian's norm that rounding may move an eigenvalue by.
double least_rounding(const Network& network);

/// The factor from a measured jitter to a rounding floor.
inline constexpr double kRoundingSafety = 4;

/// Whether all passes over the data give the same Hessian, up to rounding. This is judged on the
/// passes after `pass`, against `product`, which it gave for v.
bool passes_repeat(Network& network, const BatchRange& pass, HessianTerm term,
                   const DeviceVector& v, const DeviceVector& product);

/// Sampling has fixed costs, so a pass over no more batches than this is the cheaper.
inline constexpr std::uint64_t kCheapPass = 64;

std::invalid_argument uses_no_parameter();

/// Throws std::runtime_error, which names the quantity and the usual causes.
void require_finite(bool finite, const char* name);

/// Throws std::invalid_argument unless two losses of one batch agree.
void require_same_loss(const Network& network, double first, double again, double tolerance);

}  // namespace warmstart
