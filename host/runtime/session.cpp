#include "host/runtime/session.hpp"

#include <chrono>

#include "host/bad_input.hpp"

namespace warmstart {

Entries Checkpoints::snapshot() const {
  if (frozen_) return *frozen_;
  Entries entries = saved_;
  for (std::size_t depth = 0; depth < live_.size(); ++depth) {
    entries[std::to_string(depth)] = live_[depth].first;
    Archive archive = Archive::into(entries, std::to_string(depth) + ".");
    live_[depth].second(archive);
  }
  return entries;
}

Resumable::Resumable(Checkpoints* checkpoints, const std::string& name,
                     std::function<void(Archive&)> keep)
    : checkpoints_(checkpoints) {
  if (checkpoints == nullptr) return;
  Entries& saved = checkpoints->saved_;
  const std::string depth = std::to_string(checkpoints->live_.size());
  if (const auto found = saved.find(depth); found != saved.end()) {
    if (found->second != name) {
      throw bad_input(
          "the checkpoint is of a {} run, and this machine's memory makes it a {} run; resume "
          "where it started, or start again with --force",
          found->second, name);
    }
    Archive archive = Archive::from(saved, depth + ".");
    keep(archive);
    std::erase_if(saved, [&](const auto& entry) {
      return entry.first == depth || entry.first.starts_with(depth + ".");
    });
  }
  checkpoints->live_.emplace_back(name, std::move(keep));
}

Resumable::~Resumable() {
  if (checkpoints_ == nullptr) return;
  checkpoints_->live_.pop_back();
  checkpoints_->saved_.clear();
}

double Stopwatch::now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

double Stopwatch::seconds() const { return now() - start_; }

void Stopwatch::keep(Archive& archive) {
  double spent = seconds();
  archive("seconds", spent);
  if (archive.reading()) start_ = now() - spent;
}

}  // namespace warmstart
