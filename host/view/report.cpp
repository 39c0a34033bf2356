#include "host/bad_input.hpp"
#include "host/commands/table.hpp"
#include "host/run/checkpoint.hpp"
#include "host/runtime/machine.hpp"
#include "host/view/parts.hpp"

namespace warmstart::view {
namespace {

void fill_claims(const SavedRun& run, Page& page) {
  Table verdicts{"claims",
                 "Each verdict is computed from the figures below.",
                 {"claim", "statement", "verdict"}};
  std::vector<Table> details;
  int holding = 0;
  for (const Json& claim : at(run.result, "claims")) {
    const std::string name = text(claim, "name");
    verdicts.rows.push_back({name, text(claim, "statement"), text(claim, "verdict")});
    if (const std::string setting = claims_setting(text(claim, "paper"));
        !page.method.ends_with(setting))
      page.method += " " + setting;
    holding += text(claim, "verdict") == "holds" ? 1 : 0;
    Table& table = details.emplace_back(Table{text(claim, "paper") + "-" + name,
                                              name + ": " + text(claim, "statement"),
                                              {"figure", "published", "ours"}});
    for (const Json& figure : at(claim, "figures")) {
      table.rows.push_back({text(figure, "label"), text(figure, "published"),
                            Cell::with_error(number(figure, "value"), number(figure, "error"))});
    }
  }
  page.finding =
      fmt::format("Of {} statements, {} hold as they stand.", verdicts.rows.size(), holding);
  const std::string paper = text(run.result.at("claims").front(), "paper");
  page.command = "warmstart claims" +
                 (paper == text(run.result.at("claims").back(), "paper") ? " " + paper : "");
  page.add(std::move(verdicts));
  for (Table& table : details) page.add(std::move(table));
}

struct Kind {
  const char* member;  // a result is of the first kind whose member it has
  const char* command;
  const char* title;
  void (*fill)(const SavedRun&, Page&);
};

const Kind& kind_of(const Json& result) {
  static const std::vector<Kind> kinds{{"claims", "claims", "The papers' claims", fill_claims},
                                       {"eigenvalues", "hessian", "Hessian", fill_hessian},
                                       {"verdict", "landscape", "Landscape", fill_landscape},
                                       {"mean_square", "sample", "Samples", fill_sample},
                                       {"repeats", "finetune", "Fine-tuning", fill_finetune},
                                       {"pretrain", "train", "Training", fill_train},
                                       {"fewshot", "train", "Training", fill_train}};
  for (const Kind& kind : kinds) {
    if (result.contains(kind.member)) return kind;
  }
  throw bad_input("{} is the result of no command; run it again with --force", kResultFile);
}

std::string method_text(const Json& result, const Json& first) {
  std::string line;
  const auto add = [&](const std::string& value, const char* pattern) {
    if (!value.empty())
      line += (line.empty() ? "" : ", ") + fmt::format(fmt::runtime(pattern), value);
  };
  add(text(result, "version"), "warmstart {}");
  if (&result == &first) {
    add(text(result, "method"), "{} method");
    if (number(result, "samples") > 0)
      add(shown(result, "samples"),
          result.contains("network") ? "{} held-out inputs" : "{} samples an estimate");
    add(text(result, "precision"), "{} precision");
    add(text(result, "sampler"), "{} sampler");
    add(text(result, "seed"), "seed {}");
  }
  add(Cell::number(number(result, "seconds"), 3).plain(), "{} s");
  add(text(first, "device"), "{}");
  return line + ".";
}

Page make_page(const SavedRun& run) {
  const Json& points = at(run.result, "points");
  const auto sound = std::find_if(points.begin(), points.end(),
                                  [](const Json& point) { return point.contains("format"); });
  const Json& first = sound == points.end() ? run.result : *sound;
  const Kind& kind = kind_of(first);
  Page page;
  page.title = kind.title + std::string(points.empty() ? "" : " sweep");
  page.method = method_text(run.result, first);
  page.command = fmt::format("warmstart {} {}", kind.command, kConfigFile);
  // A settings file that an editor has saved in another encoding must not spoil the page.
  page.settings = Json::parse(json_text(run.file(kConfigFile).value_or("")));
  if (run.result.contains("failure")) page.warnings.push_back(text(run.result, "failure"));
  for (const Json& warning : at(run.result, "warnings")) page.warnings.push_back(text(warning));
  points.empty() ? kind.fill(run, page) : fill_sweep({points}, page);
  return page;
}

}  // namespace

SavedRun open_run(const std::filesystem::path& folder) {
  if (!std::filesystem::exists(folder / kResultFile)) {
    throw bad_input("{} holds {}", folder.string(),
                    std::filesystem::exists(folder / kCheckpointFile)
                        ? "an unfinished run; finish it with --resume"
                        : "no result.json; give a folder that --out wrote");
  }
  const auto mark = [file = folder / kResultFile] {
    return std::filesystem::exists(file)
               ? std::hash<std::string>()(io::read_file(file, available_memory() / 10))
               : 0;
  };
  // A new run removes the result before it replaces any other file.
  const std::size_t opened = mark();
  return {read_result(folder), [=](const std::string& name) {
            std::optional<std::string> bytes;
            if (std::filesystem::exists(folder / name))
              bytes = io::read_file(folder / name, available_memory() / 1.5);
            if (mark() == opened) return bytes;
            throw bad_input(
                "the run in {} was replaced or removed after it was loaded; load it again",
                folder.string());
          }};
}

Page page_of(const SavedRun& run) try {
  const kernels::SerialBlas serial;
  return make_page(run);
} catch (const Json::exception& error) {
  throw bad_input("{} is damaged ({}); run it again with --force", kResultFile, error.what());
}

void save_with_report(const std::filesystem::path& folder, FinishedRun& finished) {
  if (finished.saved && std::filesystem::exists(folder / render::kPageFile)) return;
  for (const std::string& warning : save_run(folder, finished))
    finished.result["warnings"].push_back(warning);
  try {
    render::write_page(folder, page_of(open_run(folder)));
  } catch (const std::exception& error) {
    throw std::runtime_error(
        fmt::format("the run is saved, but its report is not: {}; try warmstart report {}",
                    error.what(), folder.string()));
  }
}

}  // namespace warmstart::view
