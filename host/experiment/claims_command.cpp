#include "host/claims/claims.hpp"
#include "host/experiment/commands.hpp"

namespace warmstart {

Report claims_command(const RunOptions& run) {
  Json result = result_header();
  for (const Claim& claim : diffusion_claims(run)) {
    Json figures = Json::array();
    for (const Figure& figure : claim.figures) {
      figures.push_back({{"label", figure.label},
                         {"published", figure.published.empty() ? Json() : Json(figure.published)},
                         {"value", figure.value},
                         {"error", figure.error}});
    }
    result["claims"].push_back({{"paper", "diffusion"},
                                {"name", claim.name},
                                {"statement", claim.statement},
                                {"figures", std::move(figures)},
                                {"verdict", claim.verdict}});
  }
  result["warnings"] = Json::array();
  return {std::move(result), {}, {}, ""};
}

}  // namespace warmstart
