// Picks one instruction set's function from a table that HWY_EXPORT made.
#pragma once

#include <hwy/targets.h>

#include <cstddef>
#include <cstdint>

namespace warmstart::kernels::cpu {

template <class Function, std::size_t kSize>
Function for_target(const Function (&table)[kSize], std::int64_t target) {
  hwy::ChosenTarget chosen;
  chosen.Update(target);
  return table[kSize == 1 ? 0 : chosen.GetIndex()];  // a build for one set has a table of one
}

}  // namespace warmstart::kernels::cpu
