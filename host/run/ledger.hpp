// The checksums of what was written in a run's folder, which tell its files from the user's work.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "host/io/files.hpp"

namespace warmstart {

inline constexpr const char* kLedgerFile = ".warmstart.sums";

/// Removes or replaces a file only if it is as it was written. Any other is renamed: means.npy to
/// means.kept.npy, or to means.kept-2.npy if that is taken. So a ledger that is lost, or that
/// cannot be written, loses no file. Names are paths within the folder.
class Ledger {
 public:
  explicit Ledger(std::filesystem::path folder);

  /// Of all that was written, whether or not it is still there.
  [[nodiscard]] std::set<std::string> names() const;

  void remove(const std::string& name);
  void replace(const std::string& name, io::PendingFile& file);

  /// To a file that was just replaced. Throws std::runtime_error.
  void append(const std::string& name, std::string_view text);

  /// Forgets the files that are gone, and the earlier states of the others.
  void compact();

  /// Says which files were renamed, if any were.
  [[nodiscard]] std::optional<std::string> warning() const;

 private:
  using Sum = io::Checksum;

  /// Absent unless it is a plain file that can be read.
  static std::optional<Sum> sum_of(const std::filesystem::path& file);

  void remember(const std::string& name, const Sum& sum);
  void record(const std::string& name, const Sum& sum);
  void keep_if_changed(const std::string& name);

  std::filesystem::path folder_;
  /// The last two, newest first. A sum is recorded before its file is written, and a run may be
  /// killed in between.
  std::map<std::string, std::array<Sum, 2>> sums_;
  std::vector<std::string> kept_;
};

}  // namespace warmstart
