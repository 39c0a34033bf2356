#include "host/finetune/held_out.hpp"

#include <algorithm>
#include <boost/container_hash/hash.hpp>

namespace warmstart::finetune {
namespace {

/// Pairs of an entry of each that are equal.
double matching_pairs(const RowKeys& keys, RowKeys others) {
  std::ranges::sort(others);
  double pairs = 0;
  for (const std::uint64_t key : keys) {
    const auto [first, last] = std::equal_range(others.begin(), others.end(), key);
    pairs += static_cast<double>(last - first);
  }
  return pairs;
}

}  // namespace

void add_row_keys(const MatrixView& x, RowKeys& keys) {
  const std::size_t first = keys.size();
  keys.resize(first + x.rows());
  for (Index j = 0; j < x.cols(); ++j) {
    for (Index i = 0; i < x.rows(); ++i) boost::hash_combine(keys[first + i], x(i, j));
  }
}

RowKeys row_keys(const MatrixView& x) {
  RowKeys keys;
  add_row_keys(x, keys);
  return keys;
}

bool share_rows(const RowKeys& held_out, RowKeys trained) {
  constexpr double kMargin = 3;
  const auto count = static_cast<double>(held_out.size());
  const double chance =
      (matching_pairs(held_out, held_out) - count) / std::max(count * (count - 1), 1.0);
  const double expected = chance * count * static_cast<double>(trained.size());
  return matching_pairs(held_out, std::move(trained)) > kMargin * expected;
}

void drop_trained(std::vector<Index>& places, const RowKeys& held_out, RowKeys trained) {
  std::ranges::sort(trained);
  std::erase_if(places,
                [&](Index place) { return std::ranges::binary_search(trained, held_out[place]); });
}

}  // namespace warmstart::finetune
