#include "host/claims/claims.hpp"
#include "host/commands/table.hpp"

namespace warmstart {

std::string claims_setting(const std::string& paper) {
  return paper == "diffusion" ? "Few-shot diffusion. Unless stated: D = 2, d = 1, means +-4, every "
                                "entry of A 0.12, t = 2,\nthe subspace law."
                              : "Fine-tuning with linear teachers. ReLU networks: d = 10, n = 20, "
                                "inputs on the sphere.";
}

FinishedRun claims_command(const std::string& paper, const RunOptions& run) {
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
  return {std::move(result), {}, {}, ""};
}

}  // namespace warmstart
