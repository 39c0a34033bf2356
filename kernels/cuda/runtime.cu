// The ordered reduction. It is our one use of Thrust, whose headers are slow to compile.
#include "kernels/cuda/runtime.cuh"

#include <thrust/execution_policy.h>
#include <thrust/for_each.h>
#include <thrust/iterator/counting_iterator.h>

#include <algorithm>

namespace warmstart::kernels::gpu {
namespace {

/// No thread adds a longer list than this in the last level of add_groups().
constexpr std::int64_t kFewGroups = 64;

/// A thread's share of a fold.
template <class T>
struct FoldElement : Fold<T> {
  __host__ __device__ void operator()(std::int64_t i) const {
    const Fold<T>& f = *this;
    const std::int64_t element = i % f.length;
    const std::int64_t range = i / f.length % f.ranges;
    const std::int64_t group = i / f.length / f.ranges;
    const T* first = f.in + range * f.vectors * f.length + element;
    double sum = 0;
    for (std::int64_t v = group; v < f.vectors; v += f.out.groups) sum += first[v * f.length];
    const std::int64_t place =
        f.rows == nullptr ? element
                          : std::int64_t{f.rows[element / f.width]} * f.width + element % f.width;
    double& total = f.out.values[(range * f.out.groups + group) * f.out.length + place];
    total = f.replace ? sum : total + sum;
  }
};

}  // namespace

template <class T>
void fold(const Fold<T>& task) {
  thrust::for_each_n(thrust::cuda::par_nosync, thrust::counting_iterator<std::int64_t>(0),
                     task.ranges * std::min(task.out.groups, task.vectors) * task.length,
                     FoldElement<T>{task});
}

template void fold(const Fold<float>&);
template void fold(const Fold<double>&);

void add_groups(Resources& device, Totals totals, int ranges, double* out) {
  const auto fold_to = [&](double* values, std::int64_t groups) {
    const Totals fewer{values, groups, totals.length};
    fold<double>({.in = totals.values,
                  .ranges = ranges,
                  .vectors = totals.groups,
                  .length = totals.length,
                  .out = fewer,
                  .replace = true});
    totals = fewer;
  };
  if (totals.groups > kFewGroups)
    fold_to(device.fewer_groups.reserve<double>(ranges * kFewGroups * totals.length), kFewGroups);
  fold_to(out, 1);
}

}  // namespace warmstart::kernels::gpu
