// A Network that Python computes, through the class Batches of _batches.py, and the calls on one
// that are no command.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <omp.h>

#include "host/bad_input.hpp"
#include "host/models/network/stages.hpp"
#include "host/python/bindings.hpp"
#include "kernels/blas.hpp"

namespace warmstart::python {
namespace {

using Floats = nb::ndarray<const double, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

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

/// None stands for no vector. Call these with the GIL.
nb::handle array_of(const DeviceVector& v) {
  return v ? static_cast<PyObject*>(v.held.get()) : Py_None;
}

Vector vector_of(nb::handle array) {
  const auto values = nb::cast<Floats>(array);
  return Vector::Map(values.data(), static_cast<Index>(values.size()));
}

/// A Span of _batches.py.
nb::tuple span_of(const BatchRange& batches) {
  std::vector<std::uint64_t> keys(batches.count);
  for (std::uint64_t i = 0; i < batches.count; ++i)
    keys[i] = Draws{.seed = batches.seed, .first = batches.first + i}.key();
  return nb::make_tuple(batches.seed, batches.first, keys);
}

class PythonNetwork : public Network {
 public:
  explicit PythonNetwork(nb::handle batches) : batches_(batches) {
    framework = nb::cast<std::string>(batches.attr("framework"));
    std::tie(device, epsilon) =
        nb::cast<std::pair<std::string, double>>(batches.attr("arithmetic")());
    std::tie(epoch, in_order, has_outputs) =
        nb::cast<std::tuple<std::uint64_t, bool, bool>>(batches.attr("layout")());
    for (const auto entry : nb::cast<nb::dict>(batches.attr("shapes"))) {
      Index entries = 1;
      for (const Index side : nb::cast<std::vector<Index>>(entry.second)) entries *= side;
      blocks.push_back({nb::cast<std::string>(entry.first), entries});
      size += entries;
    }
  }

  DeviceVector hold(nb::object array) {
    if (array.is_none()) return {};
    return {this, {array.release().ptr(), [](PyObject* held) {
                     const nb::gil_scoped_acquire gil;
                     Py_DECREF(held);
                   }}};
  }

  Pass gradient(const BatchRange& batches) override {
    return product({}, batches, HessianTerm::kWhole, false);
  }

  Pass product(const DeviceVector& v, const BatchRange& batches, HessianTerm term,
               bool each) override {
    const InFramework inside;
    const nb::object found =
        batches_.attr("mean")(span_of(batches), array_of(v), static_cast<int>(term), each);
    const auto row = [&](int i) { return vector_of(found[1][nb::int_(i)]); };
    return {hold(found[0]), row(0), row(1), row(2), row(3)};
  }

  void move(const DeviceVector& offset) override {
    const InFramework inside;
    batches_.attr("move")(array_of(offset));
  }

  bool same_inputs(const BatchRange& batches) override {
    const InFramework inside;
    return nb::cast<bool>(batches_.attr("same_inputs")(span_of(batches)[2]));
  }

  bool has_drawn() override {
    const InFramework inside;
    return nb::cast<bool>(batches_.attr("has_drawn"));
  }

  DeviceVector weights() override {
    const InFramework inside;
    return hold(batches_.attr("weights")());
  }

  DeviceVector upload(const Vector& values) override {
    const InFramework inside;
    return hold(vectors("upload")(lent(values)));
  }

  Vector download(const DeviceVector& v) override {
    const InFramework inside;
    Vector values(size);
    lent(values)[nb::ellipsis()] = vectors("download")(array_of(v));
    return values;
  }

  DeviceVector draw(std::uint64_t key, bool normal) override {
    const InFramework inside;
    return hold(vectors("draw")(key, normal));
  }

  DeviceVector combine(const std::vector<double>& factors,
                       const std::vector<DeviceVector>& parts) override {
    const InFramework inside;
    nb::list arrays;
    for (const DeviceVector& part : parts) arrays.append(array_of(part));
    return hold(vectors("combine")(factors, arrays));
  }

  DeviceVector entrywise(const DeviceVector& a, const DeviceVector& b) override {
    const InFramework inside;
    return hold(array_of(a) * array_of(b));
  }

  double inner(const DeviceVector& a, const DeviceVector& b) override {
    const InFramework inside;
    return nb::cast<double>(vectors("inner")(array_of(a), array_of(b)));
  }

  Vector maxima(const DeviceVector& v) override {
    const InFramework inside;
    return vector_of(batches_.attr("maxima")(array_of(v)));
  }

 private:
  nb::object vectors(const char* method) { return batches_.attr("vectors").attr(method); }

  /// Without a copy. PyTorch warns of read-only arrays, so none is.
  static nb::object lent(const Vector& values) {
    const nb::ndarray<nb::numpy, double, nb::ndim<1>> view(
        const_cast<double*>(values.data()), {static_cast<std::size_t>(values.size())},
        nb::handle());
    return nb::cast(view, nb::rv_policy::reference);
  }

  nb::handle batches_;  // the Result owns it, where the garbage collector can see it
};

/// `start`, `gap` and `rounding` are an earlier result's.
nb::dict sharpness(nb::handle batches, double relative, std::uint64_t samples, std::uint64_t seed,
                   int term, nb::object scale, nb::object start, double gap,
                   std::optional<double> rounding,
                   const std::function<void(const std::string&)>& draw) {
  const auto network = std::static_pointer_cast<PythonNetwork>(network_of(batches));
  const kernels::SerialBlas serial;
  const EndFound found =
      find_end(*network,
               {.relative = relative,
                .seed = seed,
                .most_batches = samples,
                .term = static_cast<HessianTerm>(term),
                .scale = network->hold(std::move(scale)),
                .start = {.vector = network->hold(std::move(start)), .gap = gap},
                .rounding = rounding},
               {.progress = [&](const std::string& stage, double /*share*/) { draw(stage); }});
  nb::dict result;
  result["value"] = found.interval.value;
  result["low"] = found.interval.low;
  result["high"] = found.interval.high;
  result["whole_data"] = found.exact;
  result["vector"] = array_of(found.pair.vector);
  result["gap"] = found.pair.gap;
  result["rounding"] = found.rounding;
  result["stop"] = name_of(found.stopped.reason);
  result["samples_needed"] = found.stopped.samples_needed;
  return result;
}

}  // namespace

std::shared_ptr<Network> network_of(nb::handle batches) {
  auto network = std::make_shared<PythonNetwork>(batches);
  network->length = network->weights().norm();
  if (!std::isfinite(network->length))
    throw bad_input("a picked parameter has an entry that is not finite; correct it");
  return network;
}

void bind_networks(nb::module_& module) {
  module.def("batch_keys", [](std::uint64_t seed, std::uint64_t count) {
    return nb::object(span_of({seed, 0, count})[2]);
  });
  module.def("sharpness", sharpness, "batches"_a, "relative"_a, "samples"_a, "seed"_a, "term"_a,
             "scale"_a.none(), "start"_a.none(), "gap"_a, "rounding"_a.none(), "draw"_a);
}

}  // namespace warmstart::python
