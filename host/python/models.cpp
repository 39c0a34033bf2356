// The ways out to a user's own code: the loss as a function, and a model's score.
#include <nanobind/stl/pair.h>

#include <mutex>

#include "host/commands/problem_config.hpp"
#include "host/models/families.hpp"
#include "host/models/open_loss.hpp"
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
    loss_.emplace(
        workers_for(experiment.estimate, {.backend = backend_choice(backend), .threads = threads}),
        experiment.problem, experiment.estimate, threads);
    warnings = experiment.warnings;
    merge_warnings(warnings, config.warnings);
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
  std::vector<std::string> warnings;

 private:
  std::optional<OpenLoss> loss_;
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
    Section root(config.root, "", score_keys());
    Dimensions dimensions;
    const ModelRecipe recipe(root, config, dimensions, nullptr);
    checked_size(dimensions, nullptr, &recipe);
    scores = model_score(recipe.make(dimensions, {}, 0, config.warnings), recipe.center,
                         matrix_of(x), matrix_of(t));
  }
  return by_rows(scores);
}

nb::dict piece_table(const Piece& piece) {
  nb::dict table;
  table["basis"] = by_rows(piece.basis);
  table["means"] = by_rows(piece.means);
  if (piece.weights.size() > 0) table["weights"] = hand_over<double>(piece.weights);
  if (!piece.factors.empty()) {
    table["factors"] = nb::cast(hand_over<double>(flatten(piece.factors)))
                           .attr("reshape")(piece.factors.size(), piece.basis.cols(), -1);
  }
  return table;
}

}  // namespace

nb::dict model_table(const Model& model) {
  nb::dict table;
  if (const std::optional<Features>& features = model.features) {
    table["family"] = "features";
    table["activation"] = name_of(features->activation);
    table["projection"] = by_rows(features->projection);
    table["readout"] = by_rows(features->readout);
    table["embedding"] =
        features->embedding.size() > 0 ? nb::cast(by_rows(features->embedding)) : nb::str("none");
  } else if (model.subspaces.size() > 1) {
    nb::list subspaces;
    for (const Part& part : parts_of(model)) subspaces.append(piece_table(piece_of(model, part)));
    table["subspaces"] = subspaces;
  } else {
    table = piece_table({model.basis, model.means, model.weights, model.factors});
    if (model.symmetric) table["symmetric"] = true;
  }
  return table;
}

Keys score_keys() { return model_tables({}); }

void bind_models(nb::module_& module) {
  nb::class_<SharedLoss>(module, "Loss")
      .def(nb::init<const Settings&, const Arrays&, const std::string&, int>())
      .def_ro("samples", &SharedLoss::samples)
      .def_ro("seed", &SharedLoss::seed)
      .def_ro("warnings", &SharedLoss::warnings)
      .def("start", [](const SharedLoss& self) { return hand_over<double>(self.loss().start()); })
      .def("model",
           [](const SharedLoss& self, const Array& point) {
             return model_table(self.loss().model_at(matrix_of(point)));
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
