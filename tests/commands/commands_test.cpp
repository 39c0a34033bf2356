// train, sample, landscape and claims, run as a user runs them.
#include <fmt/format.h>

#include "tests/support/problems.hpp"
#include "tests/support/program.hpp"

namespace warmstart::test {
namespace {

using nlohmann::json;
using testing::HasSubstr;

Index lines_of(const std::string& text) { return std::ranges::count(text, '\n'); }

TEST_F(Program, TrainSavesAModelThatStartsALaterRun) {
  const std::string tables =
      "source = { dim = 6, means = [[3, 0], [-2, 2]] }\nestimate.samples = 500\n";
  const std::string pretrain =
      "pretrain = { steps = 30, tolerance = 0 }\n"
      "model = { basis = 'random', means = { modes = 2 } }\n";
  const std::string fewshot =
      "target.basis = { noise = 0.5 }\nfewshot = { steps = 7, tolerance = 0 }\n";
  write("both.toml", tables + pretrain + fewshot);
  write("first.toml", tables + pretrain);
  write("second.toml",
        tables + fewshot + "model = { basis = 'a/basis.npy', means = 'a/means.npy' }");

  const json both = json_of("train both.toml --out both");
  EXPECT_EQ(both["pretrain"]["steps"], 30);
  EXPECT_EQ(both["fewshot"]["converged"], false);
  EXPECT_GT(both["fewshot"]["loss"]["stderr"], 0);
  EXPECT_EQ(lines_of(contents(path("both/history.csv"))), 1 + 31 + 8);
  EXPECT_TRUE(near(saved("both/means.npy"), saved("both/pretrained_means.npy"), 0));  // frozen

  EXPECT_FALSE(json_of("train first.toml --out a").contains("fewshot"));
  EXPECT_EQ(json_of("train second.toml --out b")["fewshot"]["subspace_error"],
            both["fewshot"]["subspace_error"]);
  EXPECT_TRUE(near(saved("b/basis.npy"), saved("both/basis.npy"), 0));
  json_of("train b/config.toml --out c");
  EXPECT_EQ(contents(path("c/history.csv")), contents(path("b/history.csv")));
}

TEST_F(Program, DivergenceExitsWithOneAndSavesTheLastState) {
  write("my.toml", run("example train-paper").out);
  const Outcome outcome = run("train my.toml --set fewshot.step_size=1e5 --out a");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, testing::AllOf(HasSubstr("diverged at step"), HasSubstr("step_size")));
  EXPECT_TRUE(saved("a/basis.npy").allFinite());
  EXPECT_EQ(json::parse(contents(path("a/result.json")))["fewshot"]["stop"], "diverged");
}

TEST_F(Program, TrainingExamplesConvergeWithoutTuning) {
  const json plain = json_of("train");
  EXPECT_EQ(plain["pretrain"]["converged"], true);
  EXPECT_EQ(plain["fewshot"]["converged"], true);
  EXPECT_LT(plain["fewshot"]["subspace_error"], 0.01);
  write("paper.toml", run("example train-paper").out);
  EXPECT_LT(json_of("train paper.toml")["fewshot"]["subspace_error"], 1e-7);

  write("starts.toml", run("example train-starts").out);
  const json starts = json_of("train starts.toml --set starts.count=3")["starts"];
  ASSERT_EQ(starts.size(), 6);
  const json& scratch = starts[0];
  const json& good = starts[1];
  EXPECT_EQ(good["share_converged"], 1.0);
  EXPECT_LT(scratch["steps"]["min"], scratch["steps"]["max"]);  // the starts differ
  EXPECT_LT(good["steps"]["max"], scratch["steps"]["min"]);
  EXPECT_LT(good["loss"]["median"], starts[3]["loss"]["median"]);  // underfit
  EXPECT_LT(good["loss"]["median"], starts[5]["loss"]["median"]);  // overfit
}

TEST_F(Program, AnOverfitModelRedrawsItsImages) {
  if (!std::filesystem::exists("/usr/share/datasets/fashion-mnist")) {
    GTEST_SKIP() << "needs Debian's dataset-fashion-mnist";
  }
  write("my.toml", run("example train-fashion-mnist").out);
  const json starts =
      json_of("train my.toml --set pretrain.steps=150 --set fewshot.steps=30 --samples 512 --out a")
          ["starts"];
  const auto closeness = [&](int entry) {
    const json& generated = starts[entry]["first"]["generated"];
    return generated["distance"].get<double>() / generated["held_out_distance"].get<double>();
  };
  EXPECT_GT(closeness(0), 0.8);
  EXPECT_LT(closeness(4), 0.7);
  const json& curve = starts[1]["first"]["held_out_curve"];
  EXPECT_LT(curve.back()["value"], 0.8 * curve[0]["value"].get<double>());
  EXPECT_EQ(contents(path("a/samples.png")).substr(1, 3), "PNG");
}

TEST_F(Program, SampleWritesOneRowEach) {
  write("data.toml", "data.points = [[5, 0, 0]]\nloss.t = 1e-6\nsample.count = 7");
  json_of("sample data.toml --out a");
  EXPECT_TRUE(near(saved("a/samples.npy"), Matrix{{5, 0, 0}}.replicate(7, 1), 0.02));
  EXPECT_EQ(json_of("sample a/config.toml")["from"], "data");

  write("model.toml",
        "model = { basis = [1.5, 0], means = [3] }\nsample = { count = 3, image = [1, 2] }");
  EXPECT_THAT(json_of("sample model.toml --out b")["warnings"].dump(), HasSubstr("no density"));
  EXPECT_EQ(saved("b/samples.npy").rows(), 3);
  EXPECT_TRUE(std::filesystem::exists(path("b/samples.png")));
}

TEST_F(Program, LandscapeFindsTheRadiusThatAFormulaGives) {
  // For D = d = 1 and one Gaussian with c = 1, the loss is (v^2 - 1)^2: convex above 1 / sqrt(3).
  write("my.toml",
        "data = { basis = [1], means = [0] }\nloss.t = 0.34657359027997264\n"
        "radius = { directions = [[-2], [1]], reach = 0.9 }\nestimate.samples = 2e4\n"
        "scan.x = { vary = 'basis', from = 0, to = 2, count = 5 }");
  const double edge = 1 - 1 / std::sqrt(3.0);
  for (const std::string method : {"exact", "auto"}) {
    const json r = json_of("landscape my.toml --force --out a --set estimate.method=" + method);
    EXPECT_LT(r["radius"]["low"], edge);
    EXPECT_GT(r["radius"]["high"], edge);
    EXPECT_LT(r["radius"]["high"].get<double>() - r["radius"]["low"].get<double>(), 0.01);
    EXPECT_TRUE(r["radius"]["directions"][1]["high"].is_null());
    for (const json& point : r["scan"]) {
      const double square = std::pow(point["x"].get<double>(), 2);
      const double tolerance = method == "exact" ? 1e-10 : 0.05 * (1 + 12 * square);
      EXPECT_NEAR(point["score"]["loss"]["value"], std::pow(square - 1, 2), tolerance);
      EXPECT_NEAR(point["denoising"]["smallest"]["value"], 12 * square - 4, 4 * tolerance);
    }
  }
  const std::string table = contents(path("a/landscape.csv"));
  EXPECT_EQ(lines_of(table), 6);
  EXPECT_THAT(table, testing::StartsWith("x,score.loss.value,"));
}

TEST_F(Program, TheLandscapeExamplePrints) {
  EXPECT_THAT(run("landscape --samples 1e4").out,
              testing::AllOf(HasSubstr("denoising loss"), HasSubstr("- + +")));
}

TEST_F(Program, OtherCommandsRefuseBadInputByName) {
  write("empty.toml", "");
  expect_refusals(
      "",
      {
          {"train empty.toml", "nothing to train", "[target]"},
          {"train --set fewshot.step_size=0", "fewshot.step_size", "auto"},
          {"train --set pretrain.step_size=big", "pretrain.step_size", "auto"},
          {"train --set fewshot.tolerance=-1", "fewshot.tolerance", "0 or more"},
          {"train --set fewshot.step=3", "fewshot.step", "did you mean steps?"},
          {"train --set target.dim=9", "target.dim", "agree"},
          {"train --set target.weights=[1,-1,1]", "target.weights", "at least 0"},
          {"train --set target.count=5 --set source.law=subspace", "target.law", "forward"},
          {"train --set target.held_out=[[1]]", "target.held_out", "points"},
          {"train --set source.count=3 --set starts.count=1", "starts.overfit_count", "at most 3"},
          {"train --samples 10", "estimate.samples", "64"},
          {"sample --set sample.count=1e14", "memory", "sample.count"},
          {"sample --set sample.t=[2,1]", "sample.t", "range"},
          {"sample --set sample.from=data --set sample.t=[1,2]", "sample.t", "loss.t"},
          {"sample --set sample.image=[3,3]", "sample.image", "dim = 8"},
          {"landscape --set radius.directions=[[0,0]]", "radius.directions", "non-zero"},
          {"landscape --set radius.reach=0", "radius.reach", "above 0"},
          {"landscape --set scan.x.vary=t", "scan.x.vary", "basis_scale"},
          {"landscape --set scan.x.count=1e6", "scan", "lower count"},
          {"claims nonsense", "nonsense", "diffusion"},
      });
}

TEST_F(Program, TheRadiusSearchesForItsWorstDirection) {
  write("my.toml", "data = { dim = 100, latent_dim = 4, means = { modes = 8, spread = 2 } }");
  const nlohmann::json radius =
      json_of("landscape my.toml --set radius.directions=1 --out a")["radius"];
  EXPECT_GT(radius["directions"][0]["low"], 0.1);
  EXPECT_EQ(radius["high"], radius["worst"]["high"]);
  EXPECT_LT(radius["high"], 0.051);  // along the top eigenvector

  // Other samples find the point a little past that distance nonconvex too.
  const double past = 1.2 * radius["high"].get<double>();
  const nlohmann::json scan =
      json_of(fmt::format("landscape my.toml --seed 1 --set scan.x.direction=a/worst_direction.npy "
                          "--set scan.x.from={0} "
                          "--set scan.x.to={0} --set scan.x.count=1",
                          past))["scan"];
  EXPECT_EQ(scan[0]["score"]["verdict"], "nonconvex");
}

TEST_F(Program, TheSearchCopesWithAnyKindOfPoint) {
  write("my.toml",
        "data = { dim = 70, means = [[2], [-2]] }\nestimate.samples = 2000\nradius.directions = 1");
  for (const std::string settings :
       {"", "data.means=[[0]]", "data.means=[[0,0]]", "model.free=all", "model.basis.scale=0.3",
        "model.basis=0", "model.constraint=orthonormal",
        "model.symmetric=true --set model.free=all", "data.count=7",
        "estimate.method=exact --set radius.reach=0.1"}) {
    const nlohmann::json result =
        json_of("landscape my.toml" + (settings.empty() ? "" : " --set " + settings));
    const nlohmann::json& radius = result["radius"];
    EXPECT_EQ(radius.contains("worst"), result["verdict"] != "unresolved") << settings;
    if (!radius["high"].is_null()) {
      EXPECT_EQ(radius["worst"]["high"], radius["high"]) << settings;
    }
  }
}

TEST_F(Program, TheReverseProcessStartsLateEnoughForFarMeans) {
  write("my.toml", "model = { basis = [1, 0], means = [[3000], [0]] }\nsample.count = 4000");
  EXPECT_GT(json_of("sample my.toml --out a")["t"][1], 12);
  const auto far = static_cast<double>((saved("a/samples.npy").col(0).array() > 1500).count());
  EXPECT_NEAR(far / 4000, 0.5, 0.03);
}

}  // namespace
}  // namespace warmstart::test
