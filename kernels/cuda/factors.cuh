// Lists the left factors of xx_s and yx_j, and cuts the list into the tasks of moments.cu.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <set>
#include <vector>

#include "kernels/math/plan.hpp"

namespace warmstart::kernels::gpu {

/// What one block multiplies: up to kFactors left factors, made from up to kSources rows of the
/// chunk, by all of S or of J.
struct MomentTask {
  static constexpr int kFactors = 256;
  static constexpr int kSources = 80;

  int first, count;  // in FactorList::factors
  int right;         // Rows::w_s or Rows::w_j
  int source_count;
  int sources[kSources];  // ascending, so that a warp's neighbouring lanes read different banks
};

/// p q + r s for these four, where 0 stands for zero and n for the task's n-th source.
struct alignas(4) Factor {
  std::uint8_t sources[4];
};

class FactorList {
 public:
  explicit FactorList(const Plan& plan) {
    const int dim = plan.shape.dim;
    const int d = plan.shape.latent;
    const Rows& r = plan.rows;

    begin(r.w_s, SumLayout::xx_row(dim));
    add(0, {r.outside, r.outside, kZero, kZero});
    for_bands(dim, 0, [&](int i, int j) {
      add(SumLayout::xx_row(i) + j, {r.x + i, r.x + j, kZero, kZero});
    });
    close_task();

    begin(r.w_j, SumLayout::yx_row(dim, d));
    for_bands(dim, d, [&](int i, int j) {
      const int row = SumLayout::xx_row(dim) + SumLayout::yx_row(i, d);
      if (j < 0) {
        add(row + i + 1 + (j + d), {r.x + i, r.g + (j + d), kZero, kZero});
      } else {
        add(row + j, {r.y + i, r.x + j, r.x + i, r.y + j});
      }
    });
    close_task();
  }

  std::vector<MomentTask> tasks;
  std::vector<Factor> factors;
  std::vector<int> sum_rows;  // each factor's row in xx_s, with yx_j counted on after it

 private:
  using Formula = std::array<int, 4>;  // a Factor, by rows of the chunk
  static constexpr int kZero = -1;

  /// Visits each (i, j) with -extra <= j <= i < dim. Sixteen i share each j, so that a task needs
  /// few rows however large D is.
  template <class Visit>
  static void for_bands(int dim, int extra, const Visit& visit) {
    for (int first = 0; first < dim; first += 16) {
      const int last = std::min(first + 16, dim);
      for (int j = -extra; j < last; ++j) {
        for (int i = std::max(first, j); i < last; ++i) visit(i, j);
      }
    }
  }

  /// Shares `count` factors evenly among the fewest tasks, in whole warps.
  void begin(int right, int count) {
    const int parts = (count - 1) / MomentTask::kFactors + 1;
    right_ = right;
    limit_ = ((count - 1) / (32 * parts) + 1) * 32;
  }

  void add(int sum_row, const Formula& formula) {
    if (open_.size() == limit_ || rows_.size() + formula.size() > MomentTask::kSources)
      close_task();
    open_.push_back(formula);
    rows_.insert(formula.begin(), formula.end());
    sum_rows.push_back(sum_row);
  }

  void close_task() {
    rows_.erase(kZero);
    MomentTask task{static_cast<int>(factors.size()),
                    static_cast<int>(open_.size()),
                    right_,
                    static_cast<int>(rows_.size()),
                    {}};
    int* end = std::copy(rows_.begin(), rows_.end(), task.sources);
    const auto place = [&](int row) {
      return static_cast<std::uint8_t>(std::upper_bound(task.sources, end, row) - task.sources);
    };
    for (const Formula& f : open_)
      factors.push_back({{place(f[0]), place(f[1]), place(f[2]), place(f[3])}});
    tasks.push_back(task);
    open_.clear();
    rows_.clear();
  }

  int right_ = 0;
  std::size_t limit_ = 0;
  std::vector<Formula> open_;
  std::set<int> rows_;
};

}  // namespace warmstart::kernels::gpu
