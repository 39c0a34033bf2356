// The ways out to a user's own code: the loss as a function, and a model's score.
#include <nanobind/stl/pair.h>

#include <mutex>

#include "host/commands/problem_config.hpp"
#include "host/models/families.hpp"
#include "host/python/bindings.hpp"
#include "host/run/job.hpp"

namespace warmstart::python {
namespace {

using Settings = std::vector<std::string>;
using Arrays = std::map<std::string, Array>;

/// Python's threads may share one, and take turns.
class SharedLoss {
 public:
  SharedLoss(const Settings& settings, const Arrays& arrays, const std::string& backend,
             int threads) {
    const nb::gil_scoped_release released;
    const kernels::SerialBlas serial;
    Config config;
    add_settings(config, settings, arrays);
    Section root(config.root, "", point_tables());
    threads = resolve_threads(threads_within_address_space(threads));
    const PointExperiment experiment = read_point(root, config, kSamplesPerStep, threads);
    samples = experiment.estimate.samples;
    seed = experiment.estimate.seed;
    center = experiment.center;
    loss_ = keys_of(root).family().open_loss(
        workers_for(experiment.estimate, {.backend = backend_choice(backend), .threads = threads}),
        experiment.problem, experiment.estimate, threads);
    warnings = config.warnings;
  }

  /// Runs call(loss, draws) without the GIL. A long one looks out for Ctrl-C.
  template <class Call>
  auto with(std::uint64_t count, std::uint64_t of_seed, const Call& call) {
    const nb::gil_scoped_release released;
    const std::scoped_lock lock(mutex_);
    const kernels::SerialBlas serial;
    return call(*loss_,
                Draws{.seed = of_seed, .count = count, .progress = [this](double /*share*/) {
                        if (since_look_.seconds() < 0.1) return;
                        since_look_ = {};
                        const nb::gil_scoped_acquire gil;
                        if (PyErr_CheckSignals() != 0) throw nb::python_error();
                      }});
  }

  [[nodiscard]] const OpenLoss& loss() const { return *loss_; }

  std::uint64_t samples = 0;
  std::uint64_t seed = 0;
  Vector center;
  std::vector<std::string> warnings;

 private:
  std::unique_ptr<OpenLoss> loss_;
  std::mutex mutex_;
  Stopwatch since_look_;
};

Table score(const Settings& settings, const Arrays& arrays, const Array& x, const Array& t) {
  Matrix scores;
  {
    const nb::gil_scoped_release released;
    const kernels::SerialBlas serial;
    Config config;
    add_settings(config, settings, arrays);
    load_saved_model(config);
    Section root(config.root, "", model_tables({}));
    Dimensions dimensions;
    const auto recipe = read_model(root, config, dimensions, nullptr);
    recipe->checked_size(dimensions, nullptr);
    scores = model_score(recipe->make(dimensions, {}, 0, config.warnings), recipe->center,
                         matrix_of(x), matrix_of(t));
  }
  return by_rows(scores);
}

nb::object python_value(const toml::node& node, const Config& config);

nb::dict python_dict(const toml::table& table, const Config& config) {
  nb::dict dict;
  for (const auto& entry : table)
    dict[std::string(entry.first).c_str()] = python_value(entry.second, config);
  for (const char* key : {"center", "weights"}) {
    if (table.contains(key)) dict[key] = dict[key].attr("reshape")(-1);
  }
  if (table.contains("factors")) {
    const nb::object shape = dict["means"].attr("shape");
    dict["factors"] = dict["factors"].attr("reshape")(shape[0], shape[1], -1);
  }
  return dict;
}

nb::object python_value(const toml::node& node, const Config& config) {
  if (const toml::table* table = node.as_table()) return python_dict(*table, config);
  if (const toml::array* entries = node.as_array()) {
    nb::list list;
    for (const toml::node& entry : *entries) list.append(python_value(entry, config));
    return list;
  }
  if (node.is_boolean()) return nb::bool_(node.value_or(false));
  if (node.is_number()) return nb::float_(node.value_or(0.0));
  const std::string text = node.value_or(std::string());
  return config.arrays.contains(text) ? nb::cast(by_rows(*config.arrays.at(text))) : nb::cast(text);
}

}  // namespace

nb::dict model_dict(const WholeModel& whole) {
  Config config;
  return python_dict(model_table(whole, "model", config), config);
}

void bind_models(nb::module_& module) {
  nb::class_<SharedLoss>(module, "Loss")
      .def(nb::init<const Settings&, const Arrays&, const std::string&, int>())
      .def_ro("samples", &SharedLoss::samples)
      .def_ro("seed", &SharedLoss::seed)
      .def_ro("warnings", &SharedLoss::warnings)
      .def("start", [](const SharedLoss& self) { return hand_over<double>(self.loss().start()); })
      .def("model",
           [](const SharedLoss& self, const Array& point) {
             return model_dict({self.loss().model_at(matrix_of(point)), self.center});
           })
      .def("loss_and_gradient",
           [](SharedLoss& self, const Array& point, std::uint64_t samples, std::uint64_t seed) {
             auto found = self.with(samples, seed, [&](OpenLoss& loss, const Draws& draws) {
               return loss.loss_and_gradient(matrix_of(point), draws);
             });
             return std::pair(found.first, hand_over<double>(std::move(found.second)));
           })
      .def("product", [](SharedLoss& self, const Array& point, const Array& v,
                         std::uint64_t samples, std::uint64_t seed) {
        return hand_over<double>(self.with(samples, seed, [&](OpenLoss& loss, const Draws& draws) {
          return loss.product(matrix_of(point), matrix_of(v), draws);
        }));
      });
  module.def("score", score);
}

}  // namespace warmstart::python
