// Seeded property tests. RC_PARAMS="seed=N" explores other cases.
#pragma once

#include <rapidcheck.h>

#include <cstdlib>

namespace warmstart::test {

template <class Property>
bool holds(const Property& property) {
  setenv("RC_PARAMS", "seed=1 max_success=30", 0);
  return rc::check(property);
}

inline int between(int least, int most) {
  return *rc::gen::resize(100, rc::gen::inRange(least, most + 1));
}

inline bool coin() { return between(0, 1) == 1; }

}  // namespace warmstart::test
