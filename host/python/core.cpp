// warmstart._core: runs a command as the program does, and hands over its result and files.
#include <omp.h>
#include <pthread.h>

#include <sstream>

#include "host/commands/hessian/network.hpp"
#include "host/commands/problem_config.hpp"
#include "host/commands/table.hpp"
#include "host/io/array.hpp"
#include "host/python/bindings.hpp"
#include "host/run/job.hpp"
#include "host/run/paths.hpp"
#include "host/run/progress.hpp"
#include "host/run/sweep_table.hpp"
#include "host/run/watcher.hpp"
#include "host/runtime/backends.hpp"
#include "host/runtime/machine.hpp"
#include "host/view/report.hpp"

namespace warmstart::python {
namespace {

namespace fs = std::filesystem;

using Draw = std::function<void(const std::string&)>;

/// Gets the state as JSON, the model's table, and gives a Watcher::Answer.
using See = std::function<int(const std::string&, nb::dict)>;

/// Carries Python's exception through a sweep, which would record any other as one point's error.
struct Raised : Fatal {
  explicit Raised(std::exception_ptr cause) : Fatal("interrupted"), cause(std::move(cause)) {}
  std::exception_ptr cause;
};

struct Finished {
  view::SavedRun run;
  std::vector<std::string> names;
  std::function<Vector(const Vector&)> product;
};

Finished open_folder(const fs::path& folder) {
  Finished finished{view::open_run(fs::absolute(folder)), {}, {}};
  for (const std::string& name : files_of_run(folder)) {
    if (fs::exists(folder / name)) finished.names.push_back(name);
  }
  return finished;
}

using Files = std::map<std::string, std::string>;
using Inputs = std::map<std::string, std::shared_ptr<const Matrix>>;

/// An input becomes a file only when it is asked for, and is not among the names.
Finished in_memory(Json result, Files held, Inputs inputs = {}) {
  Finished finished{{std::move(result), {}}, {}, {}};
  for (const auto& file : held) {
    if (!file.first.starts_with("input.")) finished.names.push_back(file.first);
  }
  finished.run.file =
      [files = std::make_shared<Files>(std::move(held)),
       inputs = std::move(inputs)](const std::string& name) -> std::optional<std::string> {
    if (files->contains(name)) return files->at(name);
    if (!inputs.contains(name)) return std::nullopt;
    const Matrix& m = *inputs.at(name);
    std::ostringstream bytes;
    io::write_npy(bytes, {m.data(), m.data() + m.size()}, {m.rows(), m.cols()});
    return std::move(bytes).str();
  };
  return finished;
}

Finished hold(const FinishedRun& done) {
  Inputs inputs = done.config.arrays;
  for (const auto& input : done.config.inputs)
    inputs["input." + input.first + ".npy"] = input.second;
  Finished finished = in_memory(done.result, files_in_memory(done), std::move(inputs));
  finished.product = done.product;
  return finished;
}

/// From what a pickle holds.
Finished restore(const std::string& result, const std::map<std::string, nb::bytes>& files) {
  Files held;
  for (const auto& file : files) held[file.first].assign(file.second.c_str(), file.second.size());
  return in_memory(Json::parse(result), std::move(held));
}

/// Call without the GIL. `draw` gets the progress, and is Python's chance to raise
/// KeyboardInterrupt.
Finished run_released(const Command& command, Config config, const OutputOptions& output,
                      RunOptions run, const Draw& draw) try {
  const fs::path& out = output.folder;
  const Watcher* watcher = config.watcher;
  ProgressLine bar;
  run.progress = [&](const std::string& stage, double share) {
    const std::optional<std::string> line = bar.update(stage, share);
    if (!line) return;
    const nb::gil_scoped_acquire gil;
    try {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      draw(*line);
    } catch (const nb::python_error&) {
      throw Raised(std::current_exception());
    }
  };
  run.threads = threads_within_address_space(run.threads);
  FinishedRun finished = run_job(command, std::move(config), output, run);
  try {
    if (!out.empty() && !(watcher != nullptr && watcher->abandoned))
      view::save_with_report(command, out, finished);
  } catch (const std::runtime_error& error) {
    finished.result["failure"] = error.what();  // the package raises it, with the result attached
  }
  return finished.saved ? open_folder(out) : hold(finished);
} catch (const Raised& raised) {
  std::rethrow_exception(raised.cause);
}

Finished run_file(const std::string& command, const std::optional<fs::path>& file, bool embedded,
                  const std::vector<std::string>& tables, const std::vector<std::string>& settings,
                  const std::map<std::string, Array>& arrays, const std::string& backend,
                  int threads, const std::optional<fs::path>& out, bool resume, bool force,
                  const Draw& draw, const std::optional<See>& see, nb::handle batches) {
  const std::shared_ptr<Network> network = batches.is_none() ? nullptr : network_of(batches);
  const nb::gil_scoped_release released;
  Config config = file ? read_config(*file)
                       : parse_config(embedded ? example_text(command) : "", "the example");
  for (const std::string& table : tables) config.root.insert(table, toml::table{});
  toml::table before = config.root;
  add_settings(config, settings, arrays);
  refuse_ambiguous_paths(std::move(before), config, command_named(command).keys);
  if (network) attach_network(config, network, resume ? out.value_or("") : "");
  Watcher watcher{.see = [&](const Json& state, const Model& model, const Vector& center) {
    const nb::gil_scoped_acquire gil;
    return static_cast<Watcher::Answer>((*see)(json_text(state), model_dict({model, center})));
  }};
  if (see) config.watcher = &watcher;
  return run_released(command_named(command), std::move(config),
                      {.folder = out.value_or(""), .resume = resume, .force = force, .seconds = {}},
                      {.backend = backend_choice(backend), .threads = threads}, draw);
}

Finished run_claims(const std::string& paper, int threads, const Draw& draw) {
  const nb::gil_scoped_release released;
  return run_released(command_named("claims"), {.root = toml::table{{"paper", paper}}}, {},
                      {.backend = BackendChoice::kCpu, .threads = threads}, draw);
}

/// Whether a key takes a list alone, a file alone, or either, as one that is not known may.
std::string key_takes(const std::string& command, const std::string& name) {
  const Keys keys = command == "score" ? model_tables({}) : command_named(command).keys;
  const Key* key = find_key(keys, name);
  if (key != nullptr && !key->path) return "list";
  return key != nullptr && key->forms.empty() ? "file" : "either";
}

void bind_finished(nb::module_& module) {
  nb::class_<Finished>(module, "Finished")
      .def_ro("names", &Finished::names)
      .def_prop_ro("has_product",
                   [](const Finished& self) { return static_cast<bool>(self.product); })
      .def("result", [](const Finished& self) { return json_text(self.run.result); })
      .def("page",
           [](const Finished& self) {
             return view::page_of(command_behind(self.run.result), self.run);
           })
      .def("file",
           [](const Finished& self, const std::string& name) {
             std::optional<std::string> bytes = self.run.file(name);
             if (!bytes) throw nb::value_error((name + " has gone from the run's folder").c_str());
             return hand_over<std::uint8_t>(std::move(*bytes));
           })
      .def("model",
           [](const Finished& self) -> std::optional<nb::dict> {
             const kernels::SerialBlas serial;
             const auto whole = saved_model(self.run, {self.names.begin(), self.names.end()});
             return whole ? std::optional(model_dict(*whole)) : std::nullopt;
           })
      .def("rows",
           [](const Finished& self) {
             Json rows = Json::array();
             for (const Json& point : required(self.run.result, "points"))
               rows.push_back(sweep_row(command_behind(self.run.result), point));
             return json_text(rows);
           })
      .def("product", [](const Finished& self, const Array& v) {
        Vector product;
        {
          const nb::gil_scoped_release released;
          product = self.product(matrix_of(v));
        }
        return hand_over<double>(std::move(product));
      });
}

}  // namespace
}  // namespace warmstart::python

NB_MODULE(_core, module) {
  using namespace warmstart;
  using namespace warmstart::python;
  // A forked child has none of OpenMP's threads, and would wait for them for ever.
  pthread_atfork([] { omp_pause_resource_all(omp_pause_hard); }, nullptr, nullptr);
  // JAX's caches can hold a user's loss, and through its globals a result, until after the exit.
  nb::set_leak_warnings(false);
  std::vector<fs::path> folders;
  for (const nb::handle entry : nb::module_::import_("sys").attr("path"))
    folders.push_back(nb::cast<fs::path>(entry));
  set_package_folders(std::move(folders));
  bind_page(module);
  bind_models(module);
  bind_networks(module);
  bind_finished(module);
  module.attr("version") = version();
  module.def("example", [](const std::string& name) { return std::string(example_text(name)); });
  module.def("key_takes", key_takes);
  module.def("load", open_folder);
  module.def("restore", restore);
  module.def("claims", run_claims);
  module.def("run", run_file, "command"_a, "file"_a.none(), "embedded"_a, "tables"_a, "settings"_a,
             "arrays"_a, "backend"_a, "threads"_a, "out"_a.none(), "resume"_a, "force"_a, "draw"_a,
             "see"_a.none(), "batches"_a.none());
}
