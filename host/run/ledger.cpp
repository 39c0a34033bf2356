// The file has a line "CRC-32 size name" for each time that a file was written.
#include "host/run/ledger.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <fstream>
#include <sstream>

namespace warmstart {

Ledger::Ledger(std::filesystem::path folder) : folder_(std::move(folder)) {
  std::ifstream in(folder_ / kLedgerFile);
  for (std::string line, name; std::getline(in, line);) {
    std::istringstream words(line);
    if (Sum sum; words >> sum.crc >> sum.size >> name) remember(name, sum);
  }
}

std::set<std::string> Ledger::names() const {
  std::set<std::string> names;
  for (const auto& entry : sums_) names.insert(entry.first);
  return names;
}

void Ledger::remove(const std::string& name) {
  keep_if_changed(name);
  std::filesystem::remove(folder_ / name);
}

void Ledger::replace(const std::string& name, io::PendingFile& file) {
  const Sum sum = sum_of(file.temporary()).value_or(Sum());
  // A file that already holds these bytes loses nothing.
  if (sums_.contains(name) || sum_of(folder_ / name) != sum) keep_if_changed(name);
  record(name, sum);
  file.commit();
}

void Ledger::append(const std::string& name, std::string_view text) {
  record(name, Sum(sums_.at(name)[0]).add(text));
  if (!(std::ofstream(folder_ / name, std::ios::app) << text << std::flush))
    throw std::runtime_error("cannot write " + (folder_ / name).string());
}

void Ledger::compact() try {
  io::PendingFile(folder_ / kLedgerFile, [&](std::ostream& out) {
    for (const auto& [name, sums] : sums_) {
      if (std::filesystem::exists(folder_ / name))
        out << sums[0].crc << ' ' << sums[0].size << ' ' << name << '\n';
    }
  }).commit();
} catch (const std::runtime_error&) {
  return;  // the longer ledger serves as well
}

std::optional<std::string> Ledger::warning() const {
  if (kept_.empty()) return std::nullopt;
  return fmt::format("in {}, what may be your own work was not replaced: {}", folder_.string(),
                     fmt::join(kept_, ", "));
}

std::optional<Ledger::Sum> Ledger::sum_of(const std::filesystem::path& file) try {
  if (!std::filesystem::is_regular_file(std::filesystem::symlink_status(file))) return std::nullopt;
  return io::checksum_of_file(file);
} catch (const std::invalid_argument&) {
  return std::nullopt;
}

void Ledger::remember(const std::string& name, const Sum& sum) {
  std::array<Sum, 2>& sums = sums_.try_emplace(name, std::array{sum, sum}).first->second;
  sums = {sum, sums[0]};
}

void Ledger::record(const std::string& name, const Sum& sum) {
  remember(name, sum);
  std::ofstream(folder_ / kLedgerFile, std::ios::app)
      << fmt::format("{} {} {}\n", sum.crc, sum.size, name);
}

void Ledger::keep_if_changed(const std::string& name) {
  namespace fs = std::filesystem;
  const fs::path file = folder_ / name;
  if (!fs::exists(fs::symlink_status(file))) return;
  if (sums_.contains(name) && std::ranges::count(sums_.at(name), sum_of(file)) > 0) return;
  for (int n = 1;; ++n) {
    fs::path kept = name;
    kept.replace_extension(
        fmt::format("kept{}{}", n == 1 ? "" : fmt::format("-{}", n), file.extension().string()));
    if (fs::exists(fs::symlink_status(folder_ / kept))) continue;
    fs::rename(file, folder_ / kept);
    kept_.push_back(fmt::format("{} is kept as {}", name, kept.filename().string()));
    return;
  }
}

}  // namespace warmstart
