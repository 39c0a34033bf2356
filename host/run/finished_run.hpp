// What a command produces, and how that becomes a folder.
#pragma once

#include <map>
#include <nlohmann/json.hpp>

#include "host/io/files.hpp"
#include "host/run/config.hpp"
#include "host/run/run_folder.hpp"
#include "host/runtime/archive.hpp"

namespace warmstart {

using Json = nlohmann::ordered_json;

inline constexpr int kResultFormat = 1;
inline constexpr const char* kResultFile = "result.json";
inline constexpr const char* kConfigFile = "config.toml";

/// The most parameters for which the whole Hessian is saved.
inline constexpr std::int64_t kMostSavedParameters = 4096;

void keep(Archive& archive, Json& json);

/// Bytes that are not UTF-8, as a message about a user's file may have, are replaced.
std::string json_text(const Json& json, int indent = -1);

/// Files that are written in full and wait to replace an earlier run's. Without a folder they stay
/// in `held`.
class RunFolder {
 public:
  explicit RunFolder(std::filesystem::path folder) : folder_(std::move(folder)) {}

  void add(const std::string& name, const std::function<void(std::ostream&)>& write);
  void add_text(const std::string& name, const std::string& text);
  void add_matrix(const std::string& name, const Matrix& values);
  void add_vector(const std::string& name, const Vector& values);

  /// Puts the files in place, and removes those of an earlier run that this one lacks, unless a
  /// path in `needed` names them. Returns a warning for each of the user's files that it set aside.
  std::vector<std::string> commit(const toml::table& needed);

  std::map<std::string, std::string> held;

 private:
  std::filesystem::path folder_;
  std::map<std::string, io::PendingFile> files_;
};

struct FinishedRun {
  Json result;                            // has "format", "version" and "warnings"
  Config config;                          // with its defaults filled in
  std::function<void(RunFolder&)> files;  // adds the command's own
  std::string failure;                    // why the run ended early, if it did
  std::string stamp = {};                 // ends config.toml
  bool saved = false;                     // it was read from its folder

  /// Multiplies a vector by the Hessian, if the run has one.
  std::function<Vector(const Vector&)> product = {};

  std::shared_ptr<FolderClaim> claim = {};  // kept until the run is saved
};

/// The start of every result.
Json result_header();

/// "backend", "device", "method", "precision", "sampler", "seed" and "samples".
Json run_json(const std::string& backend, const std::string& device, Method method,
              Precision precision, const EstimateOptions& estimate);

Json to_json(const std::optional<double>& value);
Json to_json(const Interval& interval);
Json to_json(const Measured& measured, const char* name = "value");

/// Null for NaN and the infinities, which JSON lacks.
Json finite_json(double value);

/// Visits whatever is not an object, with its dotted name.
void for_each_leaf(const Json& json,
                   const std::function<void(const std::string&, const Json&)>& visit,
                   const std::string& prefix = "");

/// One line of a CSV file. Null is an empty cell. A string that a spreadsheet would take for a
/// formula gets an apostrophe in front.
std::string csv_line(const Json& cells);

/// Appends those that are new.
void merge_warnings(std::vector<std::string>& warnings, const std::vector<std::string>& more);

/// Writes every file in full before it replaces any. Returns the warnings of RunFolder::commit().
std::vector<std::string> save_run(const std::filesystem::path& folder, const FinishedRun& finished);

/// What save_run() would write, by name, less the copies of inputs.
std::map<std::string, std::string> files_in_memory(const FinishedRun& finished);

/// Throws std::invalid_argument if the folder has no result that this release can read.
Json read_result(const std::filesystem::path& folder);

}  // namespace warmstart
