// How `claims` shows its results.
#include "host/commands/claims/command.hpp"
#include "host/view/terminal.hpp"

namespace warmstart::view {
namespace {

/// What a paper's claims are checked on.
std::string claims_setting(const std::string& paper) {
  return paper == "diffusion" ? "Few-shot diffusion. Unless stated: D = 2, d = 1, means +-4, every "
                                "entry of A 0.12, t = 2,\nthe subspace law."
                              : "Fine-tuning with linear teachers. ReLU networks: d = 10, n = 20, "
                                "inputs on the sphere.";
}

std::string claims_summary(const Json& result) {
  constexpr const char* kLine = "  {:<48}{:<11}{}\n";
  std::string out;
  Json paper;
  for (const Json& claim : required(result, "claims")) {
    if (required(claim, "paper") != paper) {
      if (!out.empty()) out += "\n";
      paper = required(claim, "paper");
      out += claims_setting(paper) + "\n";
      out += fmt::format(kLine, "", "published", "ours");
    }
    out += fmt::format("\n{}: {}\n", text(claim, "name"), text(claim, "statement"));
    for (const Json& figure : required(claim, "figures")) {
      out += fmt::format(kLine, text(figure, "label"), text(figure, "published"),
                         with_error(number(figure, "value"), number(figure, "error")));
    }
    out += fmt::format("  Verdict: {}\n", text(claim, "verdict"));
  }
  return out;
}

void fill_claims(const SavedRun& run, Page& page) {
  Table verdicts{"claims",
                 "Each verdict is computed from the figures below.",
                 {"claim", "statement", "verdict"}};
  std::vector<Table> details;
  int holding = 0;
  const Json& claims = required(run.result, "claims");
  for (const Json& claim : claims) {
    const std::string name = text(claim, "name");
    verdicts.rows.push_back({name, text(claim, "statement"), text(claim, "verdict")});
    if (const std::string setting = claims_setting(text(claim, "paper"));
        !page.method.ends_with(setting))
      page.method += " " + setting;
    holding += text(claim, "verdict") == "holds" ? 1 : 0;
    Table& table = details.emplace_back(Table{text(claim, "paper") + "-" + name,
                                              name + ": " + text(claim, "statement"),
                                              {"figure", "published", "ours"}});
    for (const Json& figure : required(claim, "figures")) {
      table.rows.push_back({text(figure, "label"), text(figure, "published"),
                            Cell::with_error(number(figure, "value"), number(figure, "error"))});
    }
  }
  page.finding =
      fmt::format("Of {} statements, {} hold as they stand.", verdicts.rows.size(), holding);
  const std::string paper = text(claims.at(0), "paper");
  page.command = "warmstart claims" + (paper == text(claims.back(), "paper") ? " " + paper : "");
  page.add(std::move(verdicts));
  for (Table& table : details) page.add(std::move(table));
}

}  // namespace

const View& claims_view() {
  static const View view{
      .title = "The papers' claims", .fields = {}, .summary = claims_summary, .page = fill_claims};
  return view;
}

}  // namespace warmstart::view
