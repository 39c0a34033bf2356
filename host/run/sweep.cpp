#include "host/run/sweep.hpp"

#include <fmt/format.h>

#include <sstream>

#include "host/run/paths.hpp"
#include "host/run/sweep_table.hpp"
#include "host/run/watcher.hpp"
#include "host/runtime/backends.hpp"
#include "host/runtime/machine.hpp"
#include "host/runtime/team.hpp"

namespace warmstart {
namespace {

Json run_point(const Command& command, const Grid& grid, std::int64_t index,
               const RunOptions& run) {
  Json point = {{"settings", grid.settings_at(index)}};
  try {
    Config config = grid.config_at(index);
    if (Watcher* watcher = config.watcher) {
      if (watcher->abandoned) throw std::runtime_error("not run, since the callback has failed");
      point["settings"].get_to(watcher->settings);
    }
    point.update(run_command(command, std::move(config), run).result);
    if (has_value(point, "failure")) point["error"] = text(point, "failure");
  } catch (const Fatal&) {
    throw;
  } catch (const std::exception& error) {
    point["error"] = error.what();
    point["bad_input"] = dynamic_cast<const std::invalid_argument*>(&error) != nullptr;
  }
  return point;
}

class Sweep {
 public:
  Sweep(const Command& command, const Config& config, const std::filesystem::path& folder,
        const RunOptions& run)
      : command_(command),
        config_(config),
        run_(run),
        grid_(config, command.keys),
        points_(grid_.size()),
        table_(command, folder),
        resumable_(checkpoints_of(run), "sweep",
                   [this](Archive& archive) {
                     archive("clock", clock_);
                     archive("own", own_);
                     archive("points", points_);
                   }),
        done_(std::ranges::count_if(points_, [](const Json& point) { return !point.is_null(); })) {}

  Json run() && {
    // The run that made the checkpoint may have reached the same files by other paths.
    for (std::int64_t i = 0; i < grid_.size(); ++i) {
      if (!points_[i].is_null()) points_[i]["settings"] = grid_.settings_at(i);
    }
    Session& session = *run_.session;
    // With fewer points than ranks, the ranks share each point's samples instead.
    if (session.team != nullptr && grid_.size() >= session.team->place().size) {
      team_ = std::exchange(session.team, nullptr);
      share_memory_among(team_->place().local_size);
      backend_ = backend_for(run_)->name();
      for (int rank = 1; rank < team_->place().size; ++rank) deal(rank, true);
    }
    RunOptions inner = run_;
    inner.progress = [this](const std::string& /*stage*/, double /*share*/) { attend(); };
    for (own_ = own_ ? own_ : next(); own_; own_ = next()) {
      // It marks where the saved state of one point ends.
      const Resumable point(checkpoints_of(run_), "point", [](Archive& /*archive*/) {});
      attend();
      Json result = run_point(command_, grid_, *own_, inner);
      if (!sized_ && gave_result(result)) require_room_for_points(result);
      finish(*own_, std::move(result));
    }
    while (!dealt_.empty()) collect(team_->wait(Ranks::kAny, [this] { report(); }));
    Json result = result_header();
    result.update({{"seconds", clock_.seconds()}, {"warnings", warnings()}});
    result["points"] = std::move(points_);
    return result;
  }

 private:
  std::optional<std::int64_t> next() {
    while (cursor_ < grid_.size() && (!points_[cursor_].is_null() || cursor_ == own_)) ++cursor_;
    return cursor_ < grid_.size() ? std::optional(cursor_++) : std::nullopt;
  }

  /// Results stay in memory, where they and the copies that saving makes take some twelve times
  /// their text.
  void require_room_for_points(const Json& point) {
    sized_ = true;
    require_memory(12.0 * static_cast<double>(json_text(point).size()) *
                       static_cast<double>(grid_.size() - done_),
                   "the sweep keeps every point's result, so split it into shorter ones");
  }

  void deal(int rank, bool first) {
    const std::optional<std::int64_t> index = next();
    if (!index) return;
    Entries request{{"backend", backend_}, {"point", std::to_string(*index)}};
    if (first) {
      request["file"] = (std::ostringstream() << config_.root).str();
      request["folder"] = std::filesystem::current_path() / config_.folder;
      if (config_.began_in_format_1) request["format 1"] = "";
    }
    dealt_[rank] = *index;
    team_->ask(rank, request);
  }

  void collect(const Team::Answer& answer) {
    Json point;
    Archive::from(answer.entries)("point", point);
    const std::int64_t index = dealt_.extract(answer.from).mapped();
    deal(answer.from, false);
    finish(index, std::move(point));
  }

  void report() const {
    if (run_.progress)
      run_.progress("sweep", static_cast<double>(done_) / static_cast<double>(grid_.size()));
  }

  /// Rank 0 serves the others in the pauses of its own point.
  void attend() {
    while (!dealt_.empty()) {
      const std::optional<Team::Answer> answer = team_->poll(Ranks::kAny);
      if (!answer) break;
      collect(*answer);
    }
    report();
  }

  void finish(std::int64_t index, Json point) {
    points_[index] = std::move(point);
    ++done_;
    table_.add(points_[index], points_);
  }

  /// Throws if no point gave a result.
  [[nodiscard]] std::vector<std::string> warnings() const {
    constexpr std::size_t kShown = 5;
    if (std::ranges::none_of(points_, gave_result)) {
      const std::string first = text(points_[0], "error");
      if (required(points_[0], "bad_input")) throw std::invalid_argument(first);
      throw std::runtime_error("every point failed; the first: " + first);
    }
    std::vector<std::string> lines;
    if (const auto first = std::ranges::find_if(points_, point_failed); first != points_.end()) {
      lines.push_back(fmt::format("{} of {} points failed; the first, at {}: {}",
                                  std::ranges::count_if(points_, point_failed), points_.size(),
                                  text(*first, "settings"), text(*first, "error")));
    }
    if (command_.sweep_warning != nullptr) {
      if (std::string line = command_.sweep_warning(points_); !line.empty()) lines.push_back(line);
    }
    std::map<std::string, std::int64_t> counts;
    for (const Json& point : points_) {
      for (const Json& warning : optional(point, "warnings")) ++counts[warning];
    }
    std::vector<std::pair<std::string, std::int64_t>> common(counts.begin(), counts.end());
    std::ranges::stable_sort(common,
                             [](const auto& a, const auto& b) { return a.second > b.second; });
    for (std::size_t i = 0; i < std::min(kShown, common.size()); ++i) {
      lines.push_back(
          fmt::format("at {} of {} points, {}", common[i].second, points_.size(), common[i].first));
    }
    if (common.size() > kShown)
      lines.push_back(fmt::format("the points have {} more warnings", common.size() - kShown));
    if (const std::optional<std::string> kept = table_.warning()) lines.push_back(*kept);
    return lines;
  }

  const Command& command_;
  const Config& config_;
  const RunOptions& run_;
  Grid grid_;
  Stopwatch clock_;
  std::vector<Json> points_;         // null until done
  std::optional<std::int64_t> own_;  // the point that this rank is at
  SweepTable table_;
  Resumable resumable_;
  std::int64_t done_;
  std::int64_t cursor_ = 0;
  bool sized_ = false;
  Team* team_ = nullptr;
  std::string backend_;
  std::map<int, std::int64_t> dealt_;  // by rank
};

}  // namespace

FinishedRun run_sweep(const Command& command, Config config, const std::filesystem::path& folder,
                      const RunOptions& run) {
  config.cache = std::make_shared<InputCache>();
  FinishedRun finished{.result = Sweep(command, config, folder, run).run()};
  finished.files = [&command](RunFolder& saved, const Json& result) {
    saved.add(kSweepFile, [&](std::ostream& out) {
      write_sweep_table(out, command, required(result, "points").get_ref<const Json::array_t&>());
    });
  };
  // The files can differ from point to point, so the saved settings refer to them where they are.
  pin_paths(config, command.keys);
  config.cache.reset();
  finished.config = std::move(config);
  return finished;
}

Entries answer_point(const Command& command, std::optional<Grid>& grid, const Entries& request,
                     const RunOptions& run) {
  if (request.contains("file")) {
    Config config = parse_config(request.at("file"), "the sweep");
    config.folder = request.at("folder");
    config.began_in_format_1 = request.contains("format 1");
    config.cache = std::make_shared<InputCache>();
    grid.emplace(std::move(config), command.keys);
  }
  Json point = run_point(command, grid.value(), std::stoll(request.at("point")), run);
  Entries reply;
  Archive::into(reply)("point", point);
  return reply;
}

}  // namespace warmstart
