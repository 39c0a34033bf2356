#include "host/models/network/end_solver.hpp"

#include <algorithm>
#include <utility>

namespace warmstart {
namespace {

/// A search beside a vector that takes longer than this would have been quicker afresh.
constexpr Index kMostConfirming = 30;

/// For an eigenvalue just beyond a limit. One that lies further out is missed far less often.
constexpr double kSearchMiss = 0.02;

/// A start whose residual is over this share of the norm saves nothing.
constexpr double kUselessResidual = 0.2;

/// Thirteen vectors and the few beside them stay within 80 bytes a parameter in float32. A small
/// network gets more, which saves products where the spectrum's end is crowded.
Index lean_capacity(const Network& network) {
  return std::clamp<Index>(4'000'000 / network.size, 13, 97);
}

struct DeviceSearch {
  DeviceSpace space;
  EndSearch ends{space, {.norm = 1, .miss = kSearchMiss}};

  /// Takes one more product. The pair lacks its vector.
  RitzPair step(double sign, double known_norm) {
    ends.step();
    const double value = ends.outermost(sign);
    const double norm = std::max({known_norm, std::abs(value), std::abs(ends.outermost(-sign))});
    return {{},
            value,
            ends.residual(sign),
            ends.found() > 1 ? ends.outermost(sign, 1) - value : 0,
            norm};
  }

  [[nodiscard]] DeviceVector vector(double sign, Index rank = 0) const {
    return space.vector(ends.weights(sign, rank, 1).col(0)).normalized();
  }

  void show_neighbours(const EndSolver& solver, Index first) const {
    constexpr Index kNeighbours = 3;
    for (Index i = 0; i < kNeighbours && first + i < ends.found() && !solver.is_exact(); ++i)
      solver.on_neighbour(i, vector(solver.sign, first + i),
                          ends.outermost(solver.sign, first + i));
  }
};

}  // namespace

RitzPair EndSolver::solve() const {
  DeviceSearch search{{network, apply, {}, random_vector, lean_capacity(network)}};
  RitzPair pair;
  for (Index taken = 0; !pair.limit && taken < most_products; ++taken) {
    pair = search.step(sign, pair.norm);
    // Halving costs no product.
    double reach = tolerance(pair);
    for (int i = 0; i < 40 && search.ends.rules_out(sign, pair.value - reach, 0); ++i, reach /= 2)
      pair.limit = pair.value - reach;
  }
  search.show_neighbours(*this, 1);
  pair.vector = search.vector(sign);
  return pair;
}

RitzPair EndSolver::refine(const RitzPair& nearby) const {
  DeviceSearch search{{network,
                       apply,
                       {},
                       [&, first = true]() mutable {
                         return std::exchange(first, false) ? nearby.vector : random_vector();
                       },
                       lean_capacity(network)}};
  RitzPair pair = nearby;
  for (Index taken = 0; taken < most_products; ++taken) {
    pair = search.step(sign, pair.norm);
    pair.gap = taken > 0 ? std::min(pair.gap, nearby.gap) : nearby.gap;
    if (taken == 0 && is_exact() && pair.residual > kUselessResidual * pair.norm) return solve();
    // The residual may take up a third of the room that confirm() has.
    const double reach = tolerance(pair);
    if (pair.residual * pair.residual <= reach * (reach + pair.gap) / 3) break;
  }
  pair.vector = search.vector(sign);
  return pair;
}

/// In a basis that starts with the pair's vector, H has the blocks (value, r'; r, B), where |r| is
/// the residual. Its eigenvalues are at least value - x if B's are at least value - x + |r|^2 / x.
RitzPair EndSolver::confirm(RitzPair pair) const {
  if (pair.limit) return pair;
  const double reach = tolerance(pair);
  const double bound = pair.value - reach + pair.residual * pair.residual / reach;
  if (network.size > 1) {
    DeviceSearch beside{{network, apply, {pair.vector}, random_vector, lean_capacity(network)}};
    for (Index taken = 0; taken < kMostConfirming; ++taken) {
      const RitzPair next = beside.step(sign, pair.norm);
      if (next.value < bound) break;
      if (!beside.ends.rules_out(sign, bound, 0)) continue;
      beside.show_neighbours(*this, 0);
      return {pair.vector, pair.value,        pair.residual, std::max(next.value - pair.value, 0.0),
              next.norm,   pair.value - reach};
    }
  }
  pair.vector = {};
  return solve();
}

}  // namespace warmstart
