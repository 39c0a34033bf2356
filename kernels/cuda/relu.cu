// The ReLU step. A block owns four tiles of neurons: it finishes their update from the gates and
// residuals of the last step, then takes their next forward pass. A second kernel adds the blocks'
// outputs. Steps are queued back to back, and the host waits only for a whole series.
//
// Both products are 4 x 16 outer products in a thread's registers, on the plain floating-point
// units: the moves are smaller than TF32 resolves.
#include "kernels/cuda/paths.cuh"
#include "kernels/cuda/thread.cuh"
#include "kernels/math/neurons.hpp"

namespace warmstart::kernels::gpu {
namespace relu {

constexpr int kWarps = 8;
constexpr int kThreads = 32 * kWarps;  // and the samples in one round of the forward pass
constexpr int kOwn = 4;                // tiles a block, and a thread's own factors
constexpr int kCommon = 16;            // factors that a warp's threads share

template <class T>
WS_INLINE void add_outer(T (&sums)[kOwn][kCommon], const Four<T>& own, const T* common) {
  WS_UNROLL
  for (int first = 0; first < kCommon; first += kOwn) {
    const Four<T> factors = load_four(common + first);
    WS_UNROLL
    for (int j = 0; j < kOwn; ++j) {
      WS_UNROLL
      for (int o = 0; o < kOwn; ++o) {
        sums[o][first + j] = mul_add(own.at[o], factors.at[j], sums[o][first + j]);
      }
    }
  }
}

template <class T>
struct Pass {
  int dim, padded_dim, count, padded_count;
  const T* by_sample;
  const T* by_coordinate;
  const T* start;
  const T* gains;
  T* moves;
  T* weights;            // start + moves
  std::uint32_t* gates;  // null for a forward pass alone
  const T* residuals;
  T step_size;
  T* shares;  // [block][sample]
};

template <class T>
using Exchange = T[kWarps * kCommon * kTile];

/// A lane sums for one neuron of each tile, and a warp over an eighth of the samples.
template <class T>
WS_INLINE void update(const Pass<T>& p, std::int64_t first_tile, Exchange<T>& exchange) {
  const int lane = threadIdx.x % 32;
  const int warp = threadIdx.x / 32;
  const std::uint32_t* gates = p.gates + first_tile * p.padded_count;
  for (int first = 0; first < p.dim; first += kCommon) {
    T sums[kOwn][kCommon] = {};
    for (int i = kOwn * warp; i < p.count; i += kOwn * kWarps) {
      const Four<T> residuals = load_four(p.residuals + i);
      Four<std::uint32_t> words[kOwn];
      WS_UNROLL
      for (int o = 0; o < kOwn; ++o) words[o] = load_four(gates + o * p.padded_count + i);
      const T* inputs = p.by_sample + std::int64_t{i} * p.padded_dim + first;
      WS_UNROLL
      for (int s = 0; s < kOwn; ++s) {
        Four<T> gated;
        WS_UNROLL
        for (int o = 0; o < kOwn; ++o) {
          gated.at[o] = (words[o].at[s] & 1U << lane) != 0 ? residuals.at[s] : 0;
        }
        add_outer(sums, gated, inputs + s * p.padded_dim);
      }
    }
    WS_UNROLL
    for (int o = 0; o < kOwn; ++o) {
      WS_UNROLL
      for (int j = 0; j < kCommon; ++j) exchange[(warp * kCommon + j) * kTile + lane] = sums[o][j];
      sync_block();
      const std::int64_t neuron = (first_tile + o) * kTile + lane;
      for (int j = warp; j < kCommon && first + j < p.dim; j += kWarps) {
        T total = 0;
        WS_UNROLL
        for (int w = 0; w < kWarps; ++w) total += exchange[(w * kCommon + j) * kTile + lane];
        const std::int64_t at = ((first_tile + o) * p.dim + first + j) * kTile + lane;
        const T move = mul_add(-p.step_size * p.gains[neuron], total, p.moves[at]);
        p.moves[at] = move;
        p.weights[at] = p.start[at] + move;
      }
      sync_block();
    }
  }
}

/// A lane takes four samples, and a warp one tile and half of a round's samples.
template <class T>
WS_INLINE void forward(const Pass<T>& p, std::int64_t first_tile, Exchange<T>& exchange) {
  const int slot = threadIdx.x / 32 % kOwn;
  const int offset = (threadIdx.x / (32 * kOwn) * 32 + threadIdx.x % 32) * kOwn;
  const std::int64_t tile = first_tile + slot;
  for (int first = 0; first < p.count; first += kThreads) {
    Four<T> outputs = {};
    Four<std::uint32_t> words = {};
    for (int half = 0; half < kTile && first + offset < p.count; half += kCommon) {
      T sums[kOwn][kCommon] = {};
      const T* inputs = p.by_coordinate + first + offset;
      const T* weights = p.weights + tile * p.dim * kTile + half;
      for (int k = 0; k < p.dim; ++k, inputs += p.padded_count, weights += kTile) {
        add_outer(sums, load_four(inputs), weights);
      }
      WS_UNROLL
      for (int j = 0; j < kCommon; ++j) {
        const T gain = p.gains[tile * kTile + half + j];
        WS_UNROLL
        for (int s = 0; s < kOwn; ++s) {
          if (sums[s][j] >= 0) {
            outputs.at[s] = mul_add(gain, sums[s][j], outputs.at[s]);
            words.at[s] |= 1U << (half + j);
          }
        }
      }
    }
    if (p.gates != nullptr) {
      *reinterpret_cast<Four<std::uint32_t>*>(p.gates + tile * p.padded_count + first + offset) =
          words;
    }
    *reinterpret_cast<Four<T>*>(exchange + slot * kThreads + offset) = outputs;
    sync_block();
    T share = 0;
    WS_UNROLL
    for (int o = 0; o < kOwn; ++o) share += exchange[o * kThreads + threadIdx.x];
    p.shares[std::int64_t{blockIdx.x} * p.padded_count + first + threadIdx.x] = share;
    sync_block();
  }
}

template <class T>
__global__ void __launch_bounds__(kThreads, sizeof(T) == 4 ? 2 : 1) pass_kernel(const Pass<T> p) {
  __shared__ __attribute__((aligned(16))) Exchange<T> exchange;
  const std::int64_t first_tile = std::int64_t{blockIdx.x} * kOwn;
  if (p.gates != nullptr) update(p, first_tile, exchange);
  forward(p, first_tile, exchange);
}

template <class T>
struct Finish {
  const T* shares;
  int blocks, count, padded_count;
  double* outputs;
  const double* labels;  // null leaves the residuals alone
  T* residuals;
};

constexpr int kFinishSamples = 8;  // a block's

template <class T>
__global__ void __launch_bounds__(kThreads) finish_kernel(const Finish<T> f) {
  constexpr int kRows = kThreads / kFinishSamples;
  __shared__ double partial[kThreads];
  const int i = blockIdx.x * kFinishSamples + threadIdx.x % kFinishSamples;
  double sum = 0;
  for (std::int64_t b = threadIdx.x / kFinishSamples; b < f.blocks; b += kRows) {
    sum += f.shares[b * f.padded_count + i];
  }
  partial[threadIdx.x] = sum;
  sync_block();
  if (threadIdx.x >= kFinishSamples || i >= f.count) return;
  for (int row = 1; row < kRows; ++row) sum += partial[row * kFinishSamples + threadIdx.x];
  f.outputs[i] = sum;
  if (f.labels != nullptr) f.residuals[i] = static_cast<T>(sum - f.labels[i]);
}

struct Gates {
  const std::uint32_t* words;
  std::int64_t tiles, count, padded_count;
  std::int64_t padding;  // neurons that only fill the last tiles, and are always open
};

/// A thread counts the neurons that are open on both samples of one pair.
__global__ void __launch_bounds__(kThreads) count_kernel(const Gates gates, double* counts) {
  const std::int64_t pair = std::int64_t{blockIdx.x} * kThreads + threadIdx.x;
  const std::int64_t i = pair / gates.count;
  const std::int64_t j = pair % gates.count;
  if (i >= gates.count) return;
  std::int64_t shared = -gates.padding;
  for (std::int64_t t = 0; j <= i && t < gates.tiles; ++t) {
    const std::uint32_t* words = gates.words + t * gates.padded_count;
    shared += count_bits(words[i] & words[j]);
  }
  counts[pair] = static_cast<double>(shared);
}

template <class T>
class CudaRelu final : public ReluNetwork {
 public:
  explicit CudaRelu(const ReluJob& job) : width_(job.width()) {
    const PackedNeurons<T> neurons(job, kOwn);
    tiles_ = neurons.tiles;
    pass_.dim = job.dim;
    pass_.start = start_.upload(neurons.start);
    pass_.gains = gains_.upload(neurons.gains);
    pass_.weights = weights_.upload(neurons.start);
    pass_.moves = moves_.zeros<T>(neurons.start.size());
    load(job.inputs, training_, pass_);
    pass_.gates = gates_.zeros<std::uint32_t>(tiles_ * pass_.padded_count);
    pass_.residuals = device_residuals_ = residuals_.zeros<T>(pass_.padded_count);
    device_labels_ = labels_.upload(std::vector(job.labels.begin(), job.labels.end()));
  }

  void descend(double step_size, std::span<double> outputs) override {
    pass_.step_size = static_cast<T>(step_size);
    run(pass_, device_labels_, outputs);
  }

  void predict(std::span<const double> inputs, std::span<double> outputs) override {
    Pass<T> pass = pass_;
    pass.gates = nullptr;
    load(inputs, others_, pass);
    run(pass, nullptr, outputs);
  }

  void read_moves(std::int64_t first, std::span<double> moves) override {
    std::vector<T> packed(round_up(std::ssize(moves), std::int64_t{kTile} * pass_.dim));
    download(pass_.moves + first * pass_.dim, std::span(packed));
    unpack_moves(packed.data(), pass_.dim, moves);
  }

  void write_moves(std::int64_t first, std::span<const double> moves) override {
    std::vector<T> packed(round_up(std::ssize(moves), std::int64_t{kTile} * pass_.dim));
    pack_moves(moves, pass_.dim, packed.data());
    upload(packed, pass_.moves + first * pass_.dim);
  }

  void count_open_pairs(std::span<double> counts) override {
    auto* result = results_.reserve<double>(counts.size());
    const Gates gates{pass_.gates, tiles_, pass_.count, pass_.padded_count,
                      tiles_ * kTile - width_};
    const auto blocks = static_cast<unsigned>((counts.size() - 1) / kThreads + 1);
    check(launch(count_kernel, {dim3(blocks), dim3(kThreads)}, gates, result), "count open gates");
    download(result, counts);
  }

 private:
  struct Inputs {
    Buffer by_sample, by_coordinate;
  };

  static void load(std::span<const double> values, Inputs& buffers, Pass<T>& pass) {
    const PackedInputs<T> inputs(values, pass.dim, kThreads, kCommon);
    pass.count = inputs.count;
    pass.padded_count = static_cast<int>(inputs.padded_count);
    pass.padded_dim = static_cast<int>(inputs.padded_dim);
    pass.by_sample = buffers.by_sample.upload(inputs.by_sample);
    pass.by_coordinate = buffers.by_coordinate.upload(inputs.by_coordinate);
  }

  /// One pass for each row of `outputs`.
  void run(Pass<T> pass, const double* labels, std::span<double> outputs) {
    const auto blocks = static_cast<int>(tiles_ / kOwn);
    pass.shares = shares_.reserve<T>(static_cast<std::size_t>(blocks) * pass.padded_count);
    auto* results = results_.reserve<double>(outputs.size());
    for (std::size_t first = 0; first < outputs.size(); first += pass.count) {
      check(launch(pass_kernel<T>, {dim3(blocks), dim3(kThreads)}, pass), "start a ReLU step");
      const Finish<T> finish{pass.shares,     blocks, pass.count,       pass.padded_count,
                             results + first, labels, device_residuals_};
      check(launch(finish_kernel<T>, {dim3((pass.count - 1) / kFinishSamples + 1), dim3(kThreads)},
                   finish),
            "add a ReLU network's outputs");
    }
    download(results, outputs);
  }

  std::int64_t width_;
  std::int64_t tiles_ = 0;
  Buffer start_, gains_, weights_, moves_, gates_, residuals_, labels_, shares_, results_;
  Inputs training_, others_;
  Pass<T> pass_{};
  const double* device_labels_ = nullptr;
  T* device_residuals_ = nullptr;
};

}  // namespace relu

double relu_bytes(const ReluJob& job) {
  const double size = job.double_precision ? 8 : 4;
  const auto width = static_cast<double>(round_up(job.width(), kTile * relu::kOwn));
  const auto count = static_cast<double>(
      round_up(std::max<std::int64_t>(std::ssize(job.labels), kMostPredictions), relu::kThreads));
  return size * (width * (3 * job.dim + 1) + 4 * count * (job.dim + relu::kCommon)) +
         width * count * (1.0 / 8 + size / (kTile * relu::kOwn));
}

std::unique_ptr<ReluNetwork> make_relu(const ReluJob& job) {
  if (job.double_precision) return std::make_unique<relu::CudaRelu<double>>(job);
  return std::make_unique<relu::CudaRelu<float>>(job);
}

}  // namespace warmstart::kernels::gpu
