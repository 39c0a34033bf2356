// Deals an integrand's ranges out to the ranks. A range's sums do not depend on who adds them.
#pragma once

#include "host/estimate/integrand.hpp"

namespace warmstart {

/// Integrand::add(), with the help of the integrand's team.
void add_on_ranks(Integrand& integrand, std::span<const kernels::Range> ranges,
                  std::span<double> sums, const kernels::Progress& progress);

/// Another rank's side, once it has made the integrand from the same request.
Entries answer_sums(Integrand& integrand, const Entries& request);

}  // namespace warmstart
