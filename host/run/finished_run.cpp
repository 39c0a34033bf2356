#include "host/run/finished_run.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <sstream>

#include "host/bad_input.hpp"
#include "host/io/array.hpp"
#include "host/render/page.hpp"
#include "host/run/checkpoint.hpp"
#include "host/run/sweep_table.hpp"
#include "host/runtime/machine.hpp"
#include "kernels/blas.hpp"

namespace warmstart {
namespace {

namespace fs = std::filesystem;

/// Copies each matrix that came from a file into the run, which then repeats wherever it is moved.
toml::table with_own_inputs(const Config& config, RunFolder& folder) {
  toml::table root = config.root;
  for (const auto& input : config.inputs) {
    const std::string name = fmt::format("input.{}.npy", input.first);
    folder.add_matrix(name, *input.second);
    const std::size_t dot = input.first.rfind('.');
    root.at_path(input.first.substr(0, dot))
        .as_table()
        ->insert_or_assign(input.first.substr(dot + 1), name);
  }
  return root;
}

/// toml++ prints 0.3 as 0.29999999999999999. The shortest digits give the same number.
std::string settings_text(const toml::table& root) {
  const std::string text = (std::ostringstream() << root).str();
  std::string out;
  for (std::size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find_first_of(" ,\n'\"", start), text.size());
    if (text[end] == '\'' || text[end] == '"') end = std::min(text.find('\n', end), text.size());
    double value = 0;
    const bool real = end - start > 16 && text.find('.', start) < end &&
                      std::from_chars(&text[start], &text[end], value).ptr == &text[end] &&
                      value != std::round(value);
    out +=
        real ? fmt::format("{}", value) + text.substr(end, 1) : text.substr(start, end + 1 - start);
  }
  return out;
}

void add_all_files(const FinishedRun& finished, RunFolder& run) {
  const kernels::SerialBlas serial;
  if (!finished.config.root.empty()) {
    const std::string config = settings_text(with_own_inputs(finished.config, run));
    // A sweep has no inputs of its own, and names the arrays that it was given.
    for (const auto& array : finished.config.arrays) {
      if (config.find(array.first) != std::string::npos) run.add_matrix(array.first, *array.second);
    }
    run.add_text(kConfigFile, config + "\n\n" + finished.stamp);
  }
  run.add_text(kResultFile, json_text(finished.result, 2) + "\n");
  if (finished.result.contains("points")) {
    run.add("sweep.csv", [&](std::ostream& out) {
      SweepTable::write(out, finished.result["points"].get_ref<const Json::array_t&>());
    });
  }
  if (finished.files) finished.files(run);
}

/// Whether any string in `node` is a path of `file`.
bool names_file(const toml::node& node, const fs::path& file) {
  if (const toml::table* table = node.as_table()) {
    return std::ranges::any_of(*table,
                               [&](const auto& entry) { return names_file(entry.second, file); });
  }
  if (const toml::array* list = node.as_array()) {
    return std::ranges::any_of(*list,
                               [&](const toml::node& entry) { return names_file(entry, file); });
  }
  std::error_code ignored;
  return node.is_string() && fs::equivalent(node.as_string()->get(), file, ignored);
}

}  // namespace

void RunFolder::add(const std::string& name, const std::function<void(std::ostream&)>& write) {
  if (!name.starts_with("input.") && std::ranges::count(run_files(), name) == 0)
    throw std::logic_error("unlisted file " + name);
  if (folder_.empty()) {
    if (name.starts_with("input.")) return;  // the caller has those
    std::ostringstream bytes;
    write(bytes);
    held[name] = std::move(bytes).str();
    return;
  }
  files_.try_emplace(name, folder_ / name, write);
}

void RunFolder::add_text(const std::string& name, const std::string& text) {
  add(name, [&](std::ostream& out) { out << text; });
}

void RunFolder::add_matrix(const std::string& name, const Matrix& values) {
  add(name, [&](std::ostream& out) {
    io::write_npy(out, {values.data(), values.data() + values.size()},
                  {values.rows(), values.cols()});
  });
}

void RunFolder::add_vector(const std::string& name, const Vector& values) {
  add(name, [&](std::ostream& out) {
    io::write_npy(out, {values.data(), values.data() + values.size()}, {values.size()});
  });
}

std::vector<std::string> RunFolder::commit(const toml::table& needed) {
  std::set<std::string> earlier = files_of_run(folder_);
  // A sweep writes its table as it goes, so this one or an unfinished one may have left it.
  if (fs::exists(folder_ / "sweep.csv") &&
      (files_.contains("sweep.csv") || checkpoint_is_of_sweep(folder_ / kCheckpointFile)))
    earlier.insert("sweep.csv");
  for (const auto& file : files_) {
    if (fs::is_directory(folder_ / file.first))
      throw std::runtime_error(
          fmt::format("cannot write {}, which is a folder", (folder_ / file.first).string()));
  }
  render::remove_page(folder_);
  std::vector<std::string> warnings;
  const auto spare = [&](const std::string& name) {
    if (!earlier.contains(name) && fs::exists(fs::symlink_status(folder_ / name)))
      warnings.push_back(set_aside(folder_ / name));
  };
  spare(render::kPageFile);
  for (const auto& file : files_) spare(file.first);

  // The result goes first and comes last, so a folder that has one is never a mix of two runs.
  fs::remove(folder_ / kResultFile);
  for (const std::string& name : earlier) {
    if (!files_.contains(name) && !names_file(needed, folder_ / name)) fs::remove(folder_ / name);
  }
  for (auto& file : files_) {
    if (file.first != kResultFile) file.second.commit();
  }
  files_.at(kResultFile).commit();
  fs::remove(folder_ / kCheckpointFile);
  // A killed run can leave a NAME.PID.part behind.
  std::vector<std::string> ours = run_files();
  ours.emplace_back(kCheckpointFile);
  for (const fs::path& file : std::vector<fs::path>(fs::directory_iterator(folder_), {})) {
    if (file.extension() == ".part" && std::ranges::count(ours, file.stem().stem().string()) > 0)
      fs::remove(file);
  }
  return warnings;
}

void keep(Archive& archive, Json& json) {
  std::string bytes;
  if (!archive.reading()) Json::to_cbor(json, bytes);
  archive("cbor", bytes);
  if (archive.reading()) json = Json::from_cbor(bytes);
}

std::string json_text(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

Json result_header() { return {{"format", kResultFormat}, {"version", version()}}; }

Json run_json(const std::string& backend, const std::string& device, Method method,
              Precision precision, const EstimateOptions& estimate) {
  const bool exact = method == Method::kExact;
  Json json = result_header();
  json.update({{"backend", backend},
               {"device", device},
               {"method", name_of(method)},
               {"precision", name_of(precision)},
               {"sampler", exact ? Json() : Json(name_of(estimate.sampler))},
               {"seed", estimate.seed},
               {"samples", exact ? 0 : estimate.samples}});
  return json;
}

Json to_json(const std::optional<double>& value) { return value ? Json(*value) : Json(); }

Json to_json(const Interval& interval) {
  return {
      {"value", interval.value}, {"low", to_json(interval.low)}, {"high", to_json(interval.high)}};
}

Json to_json(const Measured& measured, const char* name) {
  return {{name, measured.value},
          {"stderr", to_json(measured.standard_error)},
          {"rounding", measured.rounding}};
}

Json finite_json(double value) { return std::isfinite(value) ? Json(value) : Json(); }

void for_each_leaf(const Json& json,
                   const std::function<void(const std::string&, const Json&)>& visit,
                   const std::string& prefix) {
  for (const auto& item : json.items()) {
    if (item.value().is_object()) {
      for_each_leaf(item.value(), visit, prefix + item.key() + ".");
    } else {
      visit(prefix + item.key(), item.value());
    }
  }
}

std::string csv_line(const Json& cells) {
  std::string line;
  for (const Json& cell : cells) {
    if (cell.is_string() || cell.is_structured()) {
      line += render::escape_csv(cell.is_string() ? cell.get<std::string>() : json_text(cell));
    } else if (!cell.is_null()) {
      line += cell.dump();
    }
    line += ',';
  }
  line.back() = '\n';
  return line;
}

void merge_warnings(std::vector<std::string>& warnings, const std::vector<std::string>& more) {
  for (const std::string& warning : more) {
    if (std::ranges::count(warnings, warning) == 0) warnings.push_back(warning);
  }
}

std::vector<std::string> save_run(const fs::path& folder, const FinishedRun& finished) {
  if (finished.saved) return {};
  fs::create_directories(folder);
  RunFolder run(folder);
  add_all_files(finished, run);
  // A sweep has no copies of its input files, which may be the earlier run's.
  const toml::table& settings = finished.config.root;
  return run.commit(settings.contains("sweep") ? settings : toml::table());
}

std::map<std::string, std::string> files_in_memory(const FinishedRun& finished) {
  RunFolder run("");
  add_all_files(finished, run);
  return std::move(run.held);
}

Json read_result(const fs::path& folder) {
  const std::string name = (folder / kResultFile).string();
  Json result = Json::parse(io::read_file(name, available_memory() / 10), nullptr, false);
  if (!result.is_object() || !result.value("format", Json()).is_number_integer()) {
    throw bad_input("{} is damaged, or is not a result of warmstart; run it again with --force",
                    name);
  }
  if (result["format"] > kResultFormat)
    throw bad_input("{} has format {}, from a later release; use that one", name,
                    result["format"].dump());
  return result;
}

}  // namespace warmstart
