// Compiles the staged plan once for each instruction set. Highway includes this file repeatedly.
#include "kernels/cpu/chunk.hpp"

#include <cblas.h>

#include <algorithm>
#include <cstddef>
#include <type_traits>

#include "kernels/cpu/dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/chunk.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#undef WS_LAMBDA
#define WS_LAMBDA HWY_ATTR __attribute__((always_inline))
#define WS_INLINE HWY_INLINE
#define WS_SHARED HWY_NOINLINE
#define WS_UNROLL
#define WS_UNROLL_TILE _Pragma("GCC unroll 12")

HWY_BEFORE_NAMESPACE();
namespace warmstart::kernels::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

#include "kernels/cpu/lanes-inl.hpp"

#include "kernels/math/math-inl.hpp"

#include "kernels/cpu/products-inl.hpp"

template <class T>
class Executor {
 public:
  explicit Executor(const Chunk<T>& chunk)
      : chunk_(chunk), padded_((chunk.count + kLanes - 1) / kLanes * kLanes) {}

  template <class Stage>
  void launch(Stage stage, int items) const {
    if constexpr (sizeof(T) == 4 && kEveryHessianHas<Stage>) {
      const Plan& plan = chunk_.context->plan;
      if (plan.shape.dim == 2 && plan.shape.latent == 1 && plan.slots.model.modes == 2 &&
          plan.slots.teacher.modes == 2) {
        return run<true>(stage, items);
      }
    }
    run<false>(stage, items);
  }

  void add(const Product& product) const {
    if (product.left_rows < kStripRows || product.right_rows < kStripColumns) {
      add_on_lanes(product, chunk_.scratch, padded_, chunk_.sums);
    } else {
      T* buffer = chunk_.scratch + std::ptrdiff_t{chunk_.context->plan.rows.size} * kRowStride<T>;
      add_in_strips(product, chunk_.scratch, padded_, buffer, chunk_.sums);
    }
  }

  /// The constants may be far larger than the caches, which is the case that BLAS is made for.
  void multiply(const Layer& layer) const {
    const auto gemm = [] {
      if constexpr (sizeof(T) == 4) {
        return cblas_sgemm;
      } else {
        return cblas_dgemm;
      }
    }();
    gemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, layer.outputs, padded_, layer.inputs, 1,
         chunk_.context->table + layer.matrix, layer.inputs,
         chunk_.scratch + std::ptrdiff_t{layer.from} * kRowStride<T>, kRowStride<T>, 0,
         chunk_.scratch + std::ptrdiff_t{layer.to} * kRowStride<T>, kRowStride<T>);
  }

  void add_basis_moments() const {
    launch_curvature(chunk_.context->plan, *this);
    add_through_window(chunk_.context->plan, *this);
  }

 private:
  template <class Stage>
  static constexpr bool kEveryHessianHas =
      std::is_same_v<Stage, DrawStage> || std::is_same_v<Stage, ResidualStage> ||
      std::is_same_v<Stage, SpreadStage> || std::is_same_v<Stage, CurvatureStage> ||
      std::is_same_v<Stage, ExpandStage>;

  /// Two modes on a line reduce to D = 2, where running the loops costs more than their arithmetic.
  /// With kTwoModes the compiler knows those sizes.
  template <bool kTwoModes, class Stage>
  HWY_NOINLINE void run(Stage stage, int items) const {
    // Vector stores may alias anything; local copies spare the reloads after each.
    const Chunk<T> chunk = chunk_;
    Context<T> context = *chunk.context;
    if constexpr (kTwoModes) {
      Plan& plan = context.plan;
      plan.shape.family = Family::kSimple;
      plan.shape.latent = 1;
      plan.shape.dim = plan.shape.modes = plan.slots.model.modes = plan.slots.teacher.modes = 2;
    }
    for (int i = 0; i < chunk.count; i += kLanes) {
      LaneColumn<T> column(chunk.scratch + i, chunk.first + i, chunk.count - i);
      for (int item = 0; item < items; ++item) stage(context, column, item);
    }
  }

  static constexpr int kLanes = Lanes<T>::kCount;

  /// The smallest product that repays copying its right factor and padding that to whole vectors.
  static constexpr int kStripRows = 64;
  static constexpr int kStripColumns = std::max(32, 4 * Lanes<float>::kCount);

  Chunk<T> chunk_;
  int padded_;
};

template <class T>
void add_samples(const Chunk<T>& chunk) {
  const Executor<T> executor(chunk);
  add_chunk(chunk.context->plan, executor);
}

void add_float(const Chunk<float>& chunk) { add_samples(chunk); }
void add_double(const Chunk<double>& chunk) { add_samples(chunk); }

}  // namespace warmstart::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace warmstart::kernels::cpu {

HWY_EXPORT(add_float);
HWY_EXPORT(add_double);

const std::int64_t kCompiledTargets = HWY_TARGETS;

std::vector<InstructionSet> instruction_sets() {
  std::vector<InstructionSet> sets;
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    sets.push_back({hwy::TargetName(target), target,
                    for_target(HWY_DISPATCH_TABLE(add_float), target),
                    for_target(HWY_DISPATCH_TABLE(add_double), target)});
  }
  return sets;
}

}  // namespace warmstart::kernels::cpu
#endif
