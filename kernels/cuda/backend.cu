// The CUDA module's entry point: finds the device and sends each job to its kernels.
#include "kernels/cuda/paths.cuh"

namespace warmstart::kernels::gpu {
namespace {

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(int local_rank) {
    int count = 0;
    check(cudaGetDeviceCount(&count), "find a device");
    if (count == 0) throw std::runtime_error("CUDA found no device");
    cudaDeviceProp properties{};
    check(cudaSetDevice(local_rank % count), "select the device");
    check(cudaGetDeviceProperties(&properties, local_rank % count), "describe the device");
    device_name_ = properties.name;
    if (properties.major < 8) {
      throw std::runtime_error(device_name_ + " is older than compute capability 8.0");
    }
    resources_.multiprocessors = properties.multiProcessorCount;
    resources_.shared_bytes = properties.sharedMemPerBlockOptin;
    // One small kernel shows at once whether this build has code for the device.
    resources_.result.zeros<double>(1);
    wait();
  }

  ~CudaBackend() override {
    if (resources_.blas != nullptr) cublasDestroy(resources_.blas);
  }
  CudaBackend(const CudaBackend&) = delete;
  CudaBackend& operator=(const CudaBackend&) = delete;

  [[nodiscard]] std::string name() const override { return "cuda"; }
  [[nodiscard]] std::string device() const override { return device_name_; }

  /// The host copies and adds every piece's sums. However many those are, that takes as long as the
  /// device's work on some 10^5 samples, so pieces must be much longer.
  [[nodiscard]] Pace pace() const override { return {0x1p37, 0x1p22, 8}; }

  [[nodiscard]] double host_bytes(const Shape& shape, bool double_precision) const override {
    const std::size_t reused = resources_.scratch.bytes() + resources_.partial.bytes() +
                               resources_.totals.bytes() + resources_.bulk_totals.bytes() +
                               resources_.result.bytes();
    require_room(
        staged_bytes(shape, double_precision), reused,
        shape.family == Family::kFeatures ? "model.width" : "data.latent_dim or the modes");
    return 8.0 * static_cast<double>(std::max<std::int64_t>(SumLayout(shape).size, 1 << 25));
  }

  void add_samples(const Job& job, std::span<const Range> ranges, std::span<double> sums,
                   const Progress& progress) override {
    const Request request{job, ranges, sums, progress};
    if (!try_fused(resources_, request)) run_staged(resources_, request);
  }

  std::unique_ptr<ReluNetwork> open_relu(const ReluJob& job) override {
    require_room(relu_bytes(job), 0, "network.width or the samples");
    return make_relu(job);
  }

 private:
  void require_room(double needed, std::size_t reused, const std::string& sizes) const {
    std::size_t free = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "measure free memory");
    free += reused;
    if (needed > static_cast<double>(free)) {
      throw std::invalid_argument(
          "this job needs " + std::to_string(static_cast<std::int64_t>(needed / 1e6)) + " MB on " +
          device_name_ + ", which has " + std::to_string(free / 1000000) +
          " MB free; free the device, lower " + sizes + ", or use --backend cpu");
    }
  }

  std::string device_name_;
  Resources resources_;
};

}  // namespace
}  // namespace warmstart::kernels::gpu

extern "C" __attribute__((visibility("default"))) warmstart::kernels::Backend*
warmstart_cuda_backend_12(int local_rank) {
  return new warmstart::kernels::gpu::CudaBackend(local_rank);
}
