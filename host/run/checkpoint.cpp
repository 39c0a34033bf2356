// The file is a line "warmstart checkpoint N", packed entries, and the CRC-32 of all that.
#include "host/run/checkpoint.hpp"

#include <boost/endian/conversion.hpp>

#include "host/bad_input.hpp"
#include "host/io/array.hpp"
#include "host/io/files.hpp"
#include "host/run/run_folder.hpp"
#include "host/runtime/machine.hpp"
#include "host/runtime/session.hpp"

namespace warmstart {
namespace {

constexpr std::string_view kCheckpointMagic = "warmstart checkpoint ";

std::uint32_t checksum(std::string_view bytes) { return io::Checksum().add(bytes).crc; }

/// 10, 10.0 and 1e1 are one value.
std::string value_text(const toml::node& node, const std::string& name, const Config& config,
                       const Keys* keys) {
  if (const auto* integer = node.as_integer()) return std::to_string(integer->get());
  if (const auto* real = node.as_floating_point()) return fmt::format("{}", real->get());
  if (const auto* flag = node.as_boolean()) return flag->get() ? "true" : "false";
  std::string text;
  if (const auto* list = node.as_array()) {
    for (const toml::node& entry : *list)
      text += (text.empty() ? "" : ", ") + value_text(entry, name, config, keys);
    return "[" + text + "]";
  }
  if (const auto* table = node.as_table()) {
    for (const auto& entry : *table)
      text += fmt::format(
          " {} = {}", entry.first.str(),
          value_text(entry.second, name + "." + std::string(entry.first), config, keys));
    return "{" + text + " }";
  }
  text = node.value_or(std::string());
  if (const auto found = config.arrays.find(text); found != config.arrays.end()) {
    const Matrix& m = *found->second;
    return fmt::format("a {} x {} array with checksum {:08x}", m.rows(), m.cols(),
                       checksum(io::bytes_of(m.data(), m.size())));
  }
  if (keys != nullptr && !is_path(*keys, name, text)) return text;
  // A saved run's result stands for that run.
  const std::optional<io::ArrayPath> place = io::locate_array(
      name.ends_with("model.run") ? config.folder / text / kResultFile : config.folder / text);
  if (!place) return text;
  return fmt::format("{} with checksum {:08x}",
                     place->member.empty() ? "a file" : place->member + " of a file",
                     io::checksum_of_file(place->file).crc);
}

void add_settings(const toml::table& table, const std::string& prefix, const Config& config,
                  const Keys* keys, Entries& settings) {
  for (const auto& entry : table) {
    const std::string name = prefix + std::string(entry.first.str());
    if (const toml::table* inner = entry.second.as_table(); inner != nullptr && !inner->empty()) {
      add_settings(*inner, name + ".", config, keys, settings);
    } else {
      const std::string text = value_text(entry.second, name, config, keys);
      settings[name] = text.size() <= 80 ? text
                                         : fmt::format("{}... with checksum {:08x}",
                                                       text.substr(0, 40), checksum(text));
    }
  }
}

void require_same(const Entries& before, const Entries& now, const std::string& file) {
  for (const Entries* side : {&before, &now}) {
    for (const auto& entry : *side) {
      const auto shown = [&](const Entries& settings) {
        return settings.contains(entry.first) ? settings.at(entry.first) : "not set";
      };
      if (shown(before) == shown(now)) continue;
      throw bad_input(
          "{} is {}, and was {} when {} was written; change it back, or start again with --force",
          entry.first, shown(now), shown(before), file);
    }
  }
}

/// With its "settings". Throws std::invalid_argument if it is damaged.
Checkpoint read_entries(const std::filesystem::path& file) {
  const std::string name = file.string();
  const std::string bytes = io::read_file(file, available_memory() / 3);
  const std::size_t line = bytes.find('\n');
  std::optional<Entries> state;
  long format = 0;
  if (bytes.starts_with(kCheckpointMagic) && line < 32 &&
      bytes.size() > line + sizeof(std::uint32_t)) {
    format = std::strtol(&bytes[kCheckpointMagic.size()], nullptr, 10);
    if (format > kCheckpointFormat) {
      throw bad_input("{} has format {}, from a later release; resume with that one", name, format);
    }
    const std::string_view checked(bytes.data(), bytes.size() - sizeof(std::uint32_t));
    const auto* stored = reinterpret_cast<const unsigned char*>(&bytes[checked.size()]);
    if (boost::endian::load_little_u32(stored) == checksum(checked))
      state = unpack(checked.substr(line + 1));
  }
  if (!state || !unpack((*state)["settings"]))
    throw bad_input("{} is damaged or cut off; restore it, or start again with --force", name);
  return {static_cast<int>(format), std::move(*state)};
}

}  // namespace

Entries fingerprint(const std::string& command, const Config& config, const Keys* keys) {
  Entries settings{{"(the command)", command}};
  add_settings(config.root, "", config, keys, settings);
  return settings;
}

std::string stamp_of(const Entries& settings) {
  return fmt::format("# Settings as given: {:08x}\n", checksum(pack(settings)));
}

void write_checkpoint(const std::filesystem::path& file, const Entries& settings, Entries state,
                      int format) try {
  state["settings"] = pack(settings);
  std::filesystem::create_directories(file.parent_path());
  io::PendingFile(file, [&](std::ostream& out) {
    io::Checksum sum;
    const auto write = [&](std::string_view bytes) {
      sum.add(bytes);
      out << bytes;
    };
    write(fmt::format("{}{}\n", kCheckpointMagic, format));
    pack(state, write);
    const std::uint32_t stored = boost::endian::native_to_little(sum.crc);
    out << io::bytes_of(&stored, 1);
  }).commit();
} catch (const std::runtime_error& error) {
  throw Fatal(
      fmt::format("{}; any earlier checkpoint is whole, so make room and run again with --resume",
                  error.what()));
}

Checkpoint read_checkpoint(const std::filesystem::path& file, const Entries& settings) {
  Checkpoint saved = read_entries(file);
  require_same(unpack(saved.state["settings"]).value(), settings, file.string());
  saved.state.erase("settings");
  return saved;
}

Entries checkpoint_settings(const std::filesystem::path& file) {
  return unpack(read_entries(file).state["settings"]).value();
}

}  // namespace warmstart
