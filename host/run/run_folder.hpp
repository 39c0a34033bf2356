// The files of a run in the folder that --out names, kept apart from the user's own.
#pragma once

#include <set>
#include "host/config/config.hpp"
#include "host/config/json.hpp"
#include "host/io/files.hpp"

namespace warmstart {

inline constexpr const char* kResultFile = "result.json";
inline constexpr const char* kConfigFile = "config.toml";
inline constexpr const char* kSweepFile = "sweep.csv";
inline constexpr const char* kUnfinishedSweepFile = "sweep.unfinished.csv";

/// Throws std::invalid_argument if the folder has no result that this release can read.
Json read_result(const std::filesystem::path& folder);

/// The files that the folder's finished run wrote, as its result lists them. Any other file is the
/// user's, whatever its name. Empty if the folder has no result that can be read.
std::set<std::string> files_of_run(const std::filesystem::path& folder);

/// Files that are written in full and wait to replace an earlier run's. Without a folder they stay
/// in `held`.
class RunFolder {
 public:
  /// `allowed` names all that may be added, apart from copies of inputs.
  RunFolder(std::filesystem::path folder, std::vector<std::string> allowed)
      : folder_(std::move(folder)), allowed_(std::move(allowed)) {}

  void add(const std::string& name, const std::function<void(std::ostream&)>& write);
  void add_text(const std::string& name, const std::string& text);
  void add_matrix(const std::string& name, const Matrix& values);
  void add_vector(const std::string& name, const Vector& values);

  [[nodiscard]] std::set<std::string> names() const;

  /// Puts the files in place, and removes those of an earlier run that this one lacks, unless a
  /// path in `needed` names them. Returns a warning if it set aside any of the user's work.
  std::optional<std::string> commit(const toml::table& needed);

  std::map<std::string, std::string> held;

 private:
  std::filesystem::path folder_;
  std::vector<std::string> allowed_;
  std::map<std::string, io::PendingFile> files_;
};

/// Replaces the folder's report once the new one is whole, with a warning as for commit(). `files`
/// are the contents by path. Throws std::runtime_error.
std::optional<std::string> replace_report(const std::filesystem::path& folder,
                                          const std::map<std::string, std::string>& files);

}  // namespace warmstart
