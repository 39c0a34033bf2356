// The program and its `hessian` command, run as a user runs them.
#include "tests/support/problems.hpp"
#include "tests/support/program.hpp"

namespace warmstart::test {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::HasSubstr;

TEST_F(Program, JsonHasTheDocumentedNamesAndTheFilesAgreeWithIt) {
  const json r = json_of(
      "hessian --samples 2e4 --seed 7 --set data.dim=13 --set estimate.terms=true --out a/b");
  const json wanted = json::parse(R"({"format": 1, "backend": "cpu", "method": "reduced",
      "precision": "mixed", "sampler": "sobol", "samples": 20000, "seed": 7, "parameters": 65,
      "warnings": []})");
  for (const auto& entry : wanted.items()) EXPECT_EQ(r.at(entry.key()), entry.value());
  EXPECT_LT(r["smallest"]["low"], r["smallest"]["value"]);
  EXPECT_GT(r["smallest"]["high"], r["smallest"]["value"]);
  EXPECT_GT(r["loss"]["stderr"], 0);
  EXPECT_EQ(json::parse(contents(path("a/b/result.json")))["loss"], r["loss"]);

  std::vector<double> listed;
  for (const json& entry : r["eigenvalues"]) {
    listed.insert(listed.end(), entry["multiplicity"].get<int>(), entry["value"].get<double>());
  }
  const Matrix hessian = saved("a/b/hessian.npy");
  EXPECT_TRUE(near(unflatten(listed.data(), std::ssize(listed), 1), eigenvalues(hessian), 1e-10));
  EXPECT_TRUE(near(2 * (saved("a/b/squared.npy") + saved("a/b/cross.npy")), hessian, 1e-10));
  EXPECT_NEAR(saved("a/b/gradient.npy").norm(), r["gradient"]["norm"], 1e-12);
  EXPECT_NEAR(saved("a/b/gradient_stderr.npy").norm(), r["gradient"]["stderr"], 1e-12);
}

TEST_F(Program, ANumberKnownToItsUnitsIsPrintedWithoutTenths) {
  const std::string command =
      "hessian --samples 2e4 --set loss.t=[0.01,2] --set estimate.sampler=philox --set "
      "estimate.control=false";
  const json smallest = json_of(command)["smallest"];
  const double low = smallest["low"];
  const double high = smallest["high"];
  ASSERT_THAT(high - low, AllOf(testing::Ge(10), testing::Lt(100)));
  EXPECT_THAT(run(command).out,
              HasSubstr(std::to_string(std::lround(smallest["value"].get<double>())) + " in [" +
                        std::to_string(std::lround(std::floor(low))) + ", " +
                        std::to_string(std::lround(std::ceil(high))) + "]"));
}

TEST_F(Program, LandscapeAndSampleTakeASavedHessiansFile) {
  const json point = json_of("hessian --samples 1e3 --out a");
  EXPECT_EQ(
      json_of(
          "landscape a/config.toml --set radius.directions=1 --set radius.search=false")["verdict"],
      point["verdict"]);
  EXPECT_THAT(run("sample a/config.toml --samples 50").err, HasSubstr("sample.count"));
}

TEST_F(Program, AnExamplesNameInPlaceOfAFileSaysHowToGetIt) {
  const Outcome outcome = run("finetune examples/finetune-depth.toml");
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("warmstart example finetune-depth >"));
}

TEST_F(Program, WhatCannotBeEstimatedIsNull) {
  const json r = json_of("hessian --samples 13");
  EXPECT_TRUE(r["smallest"].at("low").is_null() && r["loss"].at("stderr").is_null());
  EXPECT_EQ(r["verdict"], "unresolved");
  EXPECT_EQ(r["warnings"].size(), 1);
}

TEST_F(Program, SavedConfigRepeatsTheRunWithoutTheOriginalFiles) {
  write("in/x.csv", "0.1,2,3\n-1,0.5,0.25\n");
  write("in/run.toml",
        "data.points = { file = 'x.csv', divide = 3 }\nloss.t = [0.1, 0.30000000000000004]\n"
        "model = { basis = 'random', means = { modes = 2 }, latent_dim = 2, free = 'all' }");
  json first = json_of("hessian in/run.toml --samples 999 --seed 18446744073709551615 --out a");
  EXPECT_TRUE(first.at("subspace_error").is_null());
  std::filesystem::remove_all(path("in"));
  std::filesystem::rename(path("a"), path("moved"));
  EXPECT_EQ(json_of("hessian moved/config.toml --out moved --force"), first);
  first["files"].clear();
  EXPECT_EQ(json_of("hessian moved/config.toml"), first);
}

TEST_F(Program, TheSettingsOfAnEarlierReleaseDrawTheSameData) {
  const json then = json::parse(contents(data_file("format-1/result.json")));
  const json now = json_of("hessian " + data_file("format-1/config.toml").string());
  EXPECT_NEAR(now.at("subspace_error"), then.at("subspace_error"), 1e-12);  // no sample enters it
  EXPECT_NEAR(now.at("loss").at("value"), then.at("loss").at("value"),
              5 * then.at("loss").at("stderr").get<double>());
}

TEST_F(Program, AnEarlierRunIsKeptUnlessForced) {
  json_of("hessian --samples 100 --out a");
  write("a/notes.txt", "mine");
  const std::string first = contents(path("a/result.json"));
  const Outcome refused = run("hessian --samples 200 --out a");
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.err, HasSubstr("--force"));
  EXPECT_EQ(run("hessian --set loss.t=0 --out a --force").status, 2);
  EXPECT_EQ(contents(path("a/result.json")), first);

  json_of("hessian --samples 200 --set data.dim=1000 --out a --force");
  EXPECT_FALSE(std::filesystem::exists(path("a/hessian.npy")));  // it belonged to the earlier run
  EXPECT_EQ(saved("a/gradient.npy").size(), 5000);
  EXPECT_EQ(contents(path("a/notes.txt")), "mine");
}

TEST_F(Program, ACheckpointDoesNotMakeTheUsersFilesAnEarlierRun) {
  write("a/means.npy", "mine");
  json_of("hessian --samples 1e6 --out a --resume --checkpoint 0");
  EXPECT_EQ(contents(path("a/means.npy")), "mine");
}

TEST_F(Program, ASweepKeepsTheEarlierRunsFilesThatItReads) {
  write("mu.csv", "1,0,0,0,0\n0,1,0,0,0\n");
  json_of("hessian --samples 100 --set data.means=mu.csv --out a");
  json_of("hessian a/config.toml --set sweep.loss.t=[1,2] --out a --force");
  EXPECT_FALSE(std::filesystem::exists(path("a/gradient.npy")));
  EXPECT_EQ(json_of("hessian a/config.toml")["points"].size(), 2);
}

TEST_F(Program, AFullDiskKeepsTheEarlierRunAndPrintsTheResult) {
  json_of("hessian --samples 100 --out a");
  const std::string first = contents(path("a/result.json"));
  const Outcome full = run("hessian --samples 200 --out a --force", "trap '' XFSZ; ulimit -f 12;");
  EXPECT_EQ(full.status, 1);
  EXPECT_THAT(full.err, HasSubstr("cannot write"));
  EXPECT_THAT(full.out, HasSubstr("verdict"));
  EXPECT_EQ(contents(path("a/result.json")), first);
  EXPECT_TRUE(std::filesystem::exists(path("a/report.html")));
}

TEST_F(Program, AFolderThatCannotBeWrittenIsRefusedBeforeTheWork) {
  std::filesystem::create_directory_symlink(path("unmounted/disk"), path("link"));
  const std::string too_long(300, 'x');
  for (const std::string folder : {"/proc", "/proc/runs/a", "link", "link/a", too_long.c_str()}) {
    const Outcome outcome = run("hessian --samples 100 --out " + folder);
    EXPECT_EQ(outcome.status, 2) << folder;
    EXPECT_EQ(outcome.out, "") << folder;
    EXPECT_THAT(outcome.err, HasSubstr("not a folder that can be written"));
  }
}

TEST_F(Program, BadInputExitsWithTwoAndNamesTheKey) {
  write("cut.npy", contents(data_file("arrays/matrix-f8.npy")).substr(0, 150));
  write("nan.csv", "1,nan\n");
  write("broken.toml", "[data\n");
  write("points.toml", "data.points = [[1, 2], [3, 5]]\nmodel = { basis = 1, means = [1] }");
  const std::vector<std::array<const char*, 3>> cases = {
      {"--set loss.t=0", "loss.t", "above 0"},
      {"--set loss.t=nan", "loss.t", "finite"},
      {"--set loss.t=[2,1]", "loss.t", "lower end first"},
      {"--set loss.t=soon", "loss.t", "such as 0.5"},
      {"--set data.weights=[1,1,1,1,-1]", "data.weights", "at least 0"},
      {"--set data.weights=[0,0,0,0,0]", "data.weights", "positive"},
      {"--set model.weights=[1,1]", "model.weights", "one for each mode"},
      {"--set data.latent_dims=3", "data.latent_dims", "did you mean latent_dim?"},
      {"--set los.t=3", "los", "did you mean loss?"},
      {"--set model.basis.nosie=3", "model.basis.nosie", "did you mean noise?"},
      {"--set data.law=backward", "data.law", "subspace"},
      {"--set data.law=subspace --set loss.kind=denoising", "loss.kind", "forward"},
      {"--set data.dim=4", "latent_dim = 5", "lower latent_dim"},
      {"--set data.dim=2.5", "data.dim", "whole number"},
      {"--set data.dim=1000001", "dim", "1000000"},
      {"--set data.dim=100 --set data.latent_dim=65", "latent_dim", "64"},
      {"--set data.means.modes=1025", "data.means", "1024"},
      {"--set data.dim=1e6 --set estimate.method=direct", "estimate.method", "reduced"},
      {"--set data.dim=30000 --set data.latent_dim=64 --set estimate.method=direct", "memory",
       "reduced"},
      {"--set estimate.method=exact", "estimate.method", "reduced"},
      {"--set model.basis=[[1,2],[3,4]]", "model.basis", "agree"},
      {"--set model.means=[[1,2],[3]]", "model.means", "equally long"},
      {"--set model.means=[[1,2,3,4,inf]]", "model.means", "finite"},
      {"--set model.symmetric=true", "model.symmetric", "one row"},
      {"--set model.basis=pca", "model.basis", "finite data"},
      {"--set data.basis=cut.npy", "cut.npy", "cut off"},
      {"--set data.basis=nan.csv", "nan.csv", "line 1, column 2"},
      {"--set data.points=nan.csv", "data.points", "remove"},
      {"points.toml --set loss.kind=score", "loss.kind", "denoising"},
      {"points.toml --set model.basis=pca --set model.means=[[1,1]]", "pca", "more points"},
      {"--samples 0", "estimate.samples", "1 to"},
      {"--samples 1.5", "estimate.samples", "whole number"},
      {"--seed=-1", "estimate.seed", "whole number"},
      {"--threads=-1", "threads", "1 to"},
      {"--set nonsense", "--set", "table.key=VALUE"},
      {"--backend tpu", "--backend", "cuda"},
      {"--out nan.csv/a", "--out", "choose another"},
      {"missing.toml", "missing.toml", "check the path"},
      {"broken.toml", "broken.toml", "line 1"},
  };
  expect_refusals("hessian", cases);
}

TEST_F(Program, WithoutAGpuAutoSaysWhyAndCudaIsAnError) {
  const std::string no_gpu = "WARMSTART_CUDA_MODULE=./missing.so";
  const Outcome automatic = run("hessian --samples 1000 --json", no_gpu);
  EXPECT_EQ(json::parse(automatic.out)["backend"], "cpu");
  EXPECT_THAT(automatic.err, HasSubstr("missing.so"));
  EXPECT_EQ(run("hessian --samples 1e4 --quiet", no_gpu).err, "");
  const Outcome required = run("hessian --backend cuda", no_gpu);
  EXPECT_EQ(required.status, 2);
  EXPECT_THAT(required.err, HasSubstr("--backend cpu"));
}

TEST_F(Program, InterruptExitsWith130AndSavesOnlyACheckpoint) {
  EXPECT_EQ(run("hessian --samples 1e15 --out a", "timeout --preserve-status -s INT 1").status,
            130);
  EXPECT_TRUE(std::filesystem::exists(path("a/checkpoint.bin")));
  EXPECT_FALSE(std::filesystem::exists(path("a/result.json")));
}

TEST_F(Program, SummaryShowsTheClosedFormBesideTheEstimate) {
  write("my.toml", run("example two-modes").out);
  const Outcome outcome = run("hessian my.toml --samples 1e5");
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("closed form        0.00129795"), HasSubstr("convex")));
  EXPECT_THAT(outcome.out, HasSubstr("The teacher loss"));
}

TEST_F(Program, HelpExamplesAndDoctorWork) {
  EXPECT_THAT(run("--help").out, HasSubstr("Examples:"));
  EXPECT_THAT(run("hessian --help").out, AllOf(HasSubstr("--samples"), HasSubstr("Examples:")));
  EXPECT_EQ(run("--version").out, std::string("warmstart ") + version() + "\n");
  EXPECT_EQ(run("").status, 2);
  EXPECT_THAT(run("example").out, HasSubstr("fashion-mnist"));
  EXPECT_THAT(run("example hesian").err, HasSubstr("did you mean hessian?"));
  const Outcome doctor = run("doctor --json");
  EXPECT_EQ(doctor.status, 0) << doctor.out;
  EXPECT_GE(json::parse(doctor.out)["checks"].size(), 4);
}

}  // namespace
}  // namespace warmstart::test
