// The checkpoint file, and the settings that a resumed run must share with it.
#pragma once

#include "host/config/config.hpp"
#include "host/runtime/archive.hpp"

namespace warmstart {

inline constexpr const char* kCheckpointFile = "checkpoint.bin";
inline constexpr int kCheckpointFormat = 2;

/// Every key's value as text, by dotted name, and the command. A path stands for its file's
/// content. Without `keys`, any text may be a path.
Entries fingerprint(const std::string& command, const Config& config, const Keys* keys);

/// One line that stands for a fingerprint.
std::string stamp_of(const Entries& settings);

/// Replaces the file once the new one is whole on disk. Throws Fatal.
void write_checkpoint(const std::filesystem::path& file, const Entries& settings, Entries state,
                      int format = kCheckpointFormat);

struct Checkpoint {
  int format;
  Entries state;
};

/// Throws std::invalid_argument if the file is damaged or has other settings.
Checkpoint read_checkpoint(const std::filesystem::path& file, const Entries& settings);

Entries checkpoint_settings(const std::filesystem::path& file);

}  // namespace warmstart
