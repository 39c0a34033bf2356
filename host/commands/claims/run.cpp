#include "host/claims/claims.hpp"
#include "host/commands/claims/command.hpp"

namespace warmstart {

namespace {

FinishedRun run_claims(Config config, const RunOptions& run) {
  const std::string paper = config.root["paper"].value_or("");
  Json result = result_header();
  for (const std::string name : {"diffusion", "finetuning"}) {
    if (!paper.empty() && paper != name) continue;
    for (const Claim& claim :
         name == "diffusion" ? diffusion_claims(run) : finetuning_claims(run)) {
      Json figures = Json::array();
      for (const Figure& figure : claim.figures) {
        figures.push_back(
            {{"label", figure.label},
             {"published", figure.published.empty() ? Json() : Json(figure.published)},
             {"value", figure.value},
             {"error", figure.error}});
      }
      result["claims"].push_back({{"paper", name},
                                  {"name", claim.name},
                                  {"statement", claim.statement},
                                  {"figures", std::move(figures)},
                                  {"verdict", claim.verdict}});
    }
  }
  result["warnings"] = Json::array();
  return {.result = std::move(result)};
}

}  // namespace

Command claims_command() {
  return {.name = "claims",
          .help = "Check the papers' statements",
          .keys = {},
          .files = {},
          .run = run_claims,
          .view = &view::claims_view()};
}

}  // namespace warmstart
