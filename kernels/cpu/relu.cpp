// Cuts the tiles into runs whose length follows from the width, takes them on OpenMP threads, and
// adds their outputs in order, so that the bits do not depend on the number of threads.
#include <hwy/aligned_allocator.h>
#include <omp.h>

#include <new>

#include "kernels/cpu/tiles.hpp"

namespace warmstart::kernels::cpu {
namespace {

template <class T>
class CpuRelu final : public ReluNetwork {
 public:
  CpuRelu(const ReluJob& job, int threads, const TileKernels& kernels,
          void (*run_tiles)(const TileRun<T>&))
      : dim_(job.dim),
        width_(job.width()),
        threads_(threads),
        run_tiles_(run_tiles),
        count_shared_bits_(kernels.count_shared_bits),
        neurons_(job, 1),
        inputs_(job.inputs, dim_, 1, 1),
        labels_(job.labels.begin(), job.labels.end()),
        moves_(neurons_.start.size()),
        gates_(neurons_.tiles * inputs_.count),
        residuals_(inputs_.count) {}

  void descend(double step_size, std::span<double> outputs) override {
    for (std::size_t first = 0; first < outputs.size(); first += labels_.size()) {
      const std::span<double> row = outputs.subspan(first, labels_.size());
      pass(inputs_, gates_.data(), step_size, row);
      for (std::size_t i = 0; i < row.size(); ++i) {
        residuals_[i] = static_cast<T>(row[i] - labels_[i]);
      }
    }
  }

  void predict(std::span<const double> inputs, std::span<double> outputs) override {
    pass(PackedInputs<T>(inputs, dim_, 1, 1), nullptr, 0, outputs);
  }

  void read_moves(std::int64_t first, std::span<double> moves) override {
    unpack_moves(&moves_[first * dim_], dim_, moves);
  }

  void write_moves(std::int64_t first, std::span<const double> moves) override {
    pack_moves(moves, dim_, &moves_[first * dim_]);
  }

  void count_open_pairs(std::span<double> counts) override {
    constexpr std::int64_t kWords = 64;  // a sample's gates on 128 tiles, side by side
    const int count = inputs_.count;
    std::fill(counts.begin(), counts.end(), static_cast<double>(width_ - neurons_.tiles * kTile));
    std::vector<std::uint64_t> rows;
    for (std::int64_t first = 0; first < neurons_.tiles; first += 2 * kWords) {
      const std::int64_t tiles = std::min(2 * kWords, neurons_.tiles - first);
      const auto words = static_cast<int>((tiles + 1) / 2);
      rows.assign(static_cast<std::size_t>(count) * words, 0);
      for (std::int64_t t = 0; t < tiles; ++t) {
        for (std::int64_t i = 0; i < count; ++i) {
          rows[i * words + t / 2] |= std::uint64_t{gates_[(first + t) * count + i]}
                                     << t % 2 * kTile;
        }
      }
#pragma omp parallel for schedule(dynamic, 8) num_threads(threads_)
      for (int i = 0; i < count; ++i) {
        count_shared_bits_(rows.data(), words, i, &counts[static_cast<std::size_t>(i) * count]);
      }
    }
  }

 private:
  void pass(const PackedInputs<T>& inputs, std::uint32_t* gates, double step_size,
            std::span<double> outputs) {
    const std::int64_t count = inputs.count;
    const std::int64_t length = std::max<std::int64_t>(8, neurons_.tiles / 512);
    const std::int64_t runs = (neurons_.tiles + length - 1) / length;
    const auto threads = static_cast<int>(std::min<std::int64_t>(threads_, runs));
    const std::int64_t own = tile_scratch(count, dim_);
    if (own * threads > scratch_size_) {
      scratch_ = hwy::AllocateAligned<T>(own * threads);
      if (!scratch_) throw std::bad_alloc();
      scratch_size_ = own * threads;
    }
    shares_.resize(runs * count);
#pragma omp parallel num_threads(threads)
    {
#pragma omp for schedule(guided)
      for (std::int64_t run = 0; run < runs; ++run) {
        const std::int64_t tile = run * length;
        run_tiles_({&inputs, dim_, static_cast<int>(std::min(length, neurons_.tiles - tile)),
                    &neurons_.start[tile * kTile * dim_], &neurons_.gains[tile * kTile],
                    &moves_[tile * kTile * dim_], gates == nullptr ? nullptr : gates + tile * count,
                    residuals_.data(), static_cast<T>(step_size),
                    scratch_.get() + own * omp_get_thread_num(), &shares_[run * count]});
      }
      constexpr std::int64_t kSlice = 32;
#pragma omp for nowait
      for (std::int64_t first = 0; first < count; first += kSlice) {
        const std::int64_t last = std::min(first + kSlice, count);
        std::fill_n(&outputs[first], last - first, 0.0);
        for (std::int64_t run = 0; run < runs; ++run) {
          for (std::int64_t i = first; i < last; ++i) outputs[i] += shares_[run * count + i];
        }
      }
    }
  }

  int dim_;
  std::int64_t width_;
  int threads_;
  void (*run_tiles_)(const TileRun<T>&);
  decltype(TileKernels::count_shared_bits) count_shared_bits_;
  PackedNeurons<T> neurons_;
  PackedInputs<T> inputs_;
  std::vector<double> labels_;
  std::vector<T> moves_;
  std::vector<std::uint32_t> gates_;
  std::vector<T> residuals_;
  std::vector<double> shares_;  // [run][sample]
  hwy::AlignedFreeUniquePtr<T[]> scratch_;
  std::int64_t scratch_size_ = 0;
};

}  // namespace

std::unique_ptr<ReluNetwork> open_relu(const ReluJob& job, int threads,
                                       const TileKernels& kernels) {
  if (job.double_precision) {
    return std::make_unique<CpuRelu<double>>(job, threads, kernels, kernels.run_double);
  }
  return std::make_unique<CpuRelu<float>>(job, threads, kernels, kernels.run_float);
}

}  // namespace warmstart::kernels::cpu
