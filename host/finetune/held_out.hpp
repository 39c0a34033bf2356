// Which rows a network was trained on, so that no risk is measured on them.
#pragma once

#include <cstdint>
#include <vector>

#include "host/numerics/linalg.hpp"

namespace warmstart::finetune {

/// A hash of each row.
using RowKeys = std::vector<std::uint64_t>;

void add_row_keys(const MatrixView& x, RowKeys& keys);
RowKeys row_keys(const MatrixView& x);

/// Whether the two have more rows in common than chance explains. Independent draws of discrete
/// inputs match each other as often as held-out rows match among themselves.
bool share_rows(const RowKeys& held_out, RowKeys trained);

/// Removes the `places` in `held_out` whose rows are among `trained`.
void drop_trained(std::vector<Index>& places, const RowKeys& held_out, RowKeys trained);

}  // namespace warmstart::finetune
