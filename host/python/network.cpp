// A Network whose batches Python computes, through the class Batches of _network.py.
#include <nanobind/stl/pair.h>
#include <omp.h>

#include "host/models/network/network.hpp"
#include "host/python/bindings.hpp"
#include "kernels/blas.hpp"

namespace warmstart::python {
namespace {

/// PyTorch may share our OpenMP runtime, in which SerialBlas has left this thread alone.
class InFramework {
 public:
  InFramework() { omp_set_num_threads(kernels::default_threads()); }
  ~InFramework() { omp_set_num_threads(ours_); }
  InFramework(const InFramework&) = delete;
  InFramework& operator=(const InFramework&) = delete;

 private:
  int ours_ = omp_get_max_threads();
  nb::gil_scoped_acquire gil_;
};

class PythonNetwork : public Network {
 public:
  explicit PythonNetwork(nb::handle batches) : batches_(batches) {
    framework = nb::cast<std::string>(batches.attr("framework"));
    std::tie(device, epsilon) =
        nb::cast<std::pair<std::string, double>>(batches.attr("arithmetic")());
    Index size = 0;
    for (const auto entry : nb::cast<nb::dict>(batches.attr("shapes"))) {
      Index entries = 1;
      for (const Index length : nb::cast<std::vector<Index>>(entry.second)) entries *= length;
      blocks.push_back({nb::cast<std::string>(entry.first), entries});
      size += entries;
    }
    point.resize(size);
    lend("read", point);
  }

  void move(const Vector& to) override { lend("move", to); }
  void aim(const Vector& v) override { lend("aim", v); }

  Vector take(double factor) override {
    Vector sum(point.size());
    lend("take", sum, factor);
    return sum;
  }

  double add_gradient(std::uint64_t key) override {
    const InFramework inside;
    return nb::cast<double>(batches_.attr("add_gradient")(key));
  }

  std::pair<double, double> add_product(std::uint64_t key, bool quotient) override {
    const InFramework inside;
    return nb::cast<std::pair<double, double>>(batches_.attr("add_product")(key, quotient));
  }

  bool same_inputs(const std::vector<std::uint64_t>& keys) override {
    const InFramework inside;
    return nb::cast<bool>(batches_.attr("same_inputs")(keys));
  }

 private:
  /// Without a copy. PyTorch warns of read-only arrays, so none is.
  template <class... More>
  void lend(const char* method, const Vector& values, More... more) {
    const InFramework inside;
    const nb::ndarray<nb::numpy, double, nb::ndim<1>> view(
        const_cast<double*>(values.data()), {static_cast<std::size_t>(values.size())},
        nb::handle());
    batches_.attr(method)(nb::cast(view, nb::rv_policy::reference), more...);
  }

  nb::handle batches_;  // the Result owns it, where the garbage collector can see it
};

}  // namespace

std::shared_ptr<Network> network_of(nb::handle batches) {
  return std::make_shared<PythonNetwork>(batches);
}

}  // namespace warmstart::python
