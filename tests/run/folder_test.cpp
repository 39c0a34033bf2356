// Nothing is lost: the user's files, another run's, and a run whose surroundings fail.
#include "host/run/finished_run.hpp"
#include "host/run/ledger.hpp"
#include "host/runtime/machine.hpp"
#include "tests/support/jobs.hpp"
#include "tests/support/program.hpp"

namespace warmstart::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

std::set<std::string> files_in(const fs::path& folder) {
  std::set<std::string> names;
  for (const fs::directory_entry& file : fs::directory_iterator(folder)) {
    if (file.is_regular_file()) names.insert(file.path().filename());
  }
  names.erase(kLedgerFile);
  return names;
}

TEST_F(Program, ARunsOwnFilesAreKnownFromItsResult) {
  write("mu.csv", "1,0,0,0,0\n0,1,0,0,0\n");
  const std::string train = "train --samples 64 --set pretrain.steps=2 --set fewshot.steps=2";
  int count = 0;
  for (const std::string& job : std::vector<std::string>{
           "hessian --samples 100 --set data.means=mu.csv --set estimate.terms=true",
           "hessian --samples 13 --set data.dim=1000",
           "hessian --samples 64 --set estimate.method=matrix-free",
           "hessian --samples 100 --set sweep.loss.t=[1,2]",
           "landscape --samples 1000 --set scan.x.count=2 --set scan.y.count=2", train,
           train + " --set sample.steps=2 --set sample.image=[2,4]", "sample --set sample.count=3",
           "finetune", "finetune --set task.repeats=1 --set task.count=5",
           "finetune --set network.kind=relu --set network.width=32 --set task.repeats=1"}) {
    const std::string folder = std::to_string(++count);
    ASSERT_EQ(run(fmt::format("{} --backend cpu --out {}", job, folder)).status, 0) << job;
    EXPECT_EQ(files_of_run(path(folder)), files_in(path(folder))) << job;

    // An earlier release's result has neither name, and its folder none of these files.
    for (const char* name :
         {"/samples_good_pretrain.png", "/samples_good_fewshot.png", "/samples_true.npy",
          "/source_basis.npy", "/source_means.npy", "/target_basis.npy", "/target_means.npy"})
      std::filesystem::remove(path(folder + name));
    Json older = read_result(path(folder));
    older.erase("command");
    older.erase("files");
    write(folder + "/result.json", older.dump());
    EXPECT_EQ(files_of_run(path(folder)), files_in(path(folder))) << job;
    EXPECT_EQ(command_behind(older).name, job.substr(0, job.find(' ')));
  }
}

TEST_F(Program, ForceRemovesOnlyTheEarlierRunsFiles) {
  json_of("hessian --samples 100 --out a");
  const std::set<std::string> own = files_in(path("a"));
  std::vector<std::string> mine{"sweep.csv", "input.data.basis.npy"};
  for (const Command& command : commands())
    mine.insert(mine.end(), command.files.begin(), command.files.end());
  std::erase_if(mine, [&](const std::string& name) { return own.contains(name); });
  for (const std::string& name : mine) write("a/" + name, "mine");
  json_of("hessian --samples 200 --out a --force");
  for (const std::string& name : mine) EXPECT_EQ(contents(path("a/" + name)), "mine") << name;
}

TEST_F(Program, AnEditedResultRemovesNothingOutsideItsFolder) {
  Json result = json_of("hessian --samples 100 --out a");
  write("mine.txt", "mine");
  result["files"].insert(result["files"].end(),
                         {"../mine.txt", path("mine.txt").string(), "..", ""});
  write("a/result.json", result.dump());
  json_of("hessian --samples 200 --out a --force");
  EXPECT_EQ(contents(path("mine.txt")), "mine");
}

TEST_F(Program, AUsersFileInTheWayIsSetAside) {
  for (const char* name :
       {"means.npy", "means.kept.npy", "config.toml", "report.html", "sweep.csv"})
    write(std::string("a/") + name, name);
  const Outcome outcome = run("train --set pretrain.steps=2 --set fewshot.steps=2 --out a --force");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("kept as means.kept-2.npy"));
  json_of("hessian --samples 100 --set sweep.loss.t=[1,2] --out a --force");
  EXPECT_EQ(contents(path("a/means.kept.npy")), "means.kept.npy");
  EXPECT_EQ(contents(path("a/means.kept-2.npy")), "means.npy");
  EXPECT_EQ(contents(path("a/config.kept.toml")), "config.toml");
  EXPECT_EQ(contents(path("a/report.kept.html")), "report.html");
  EXPECT_EQ(contents(path("a/sweep.kept.csv")), "sweep.csv");
  EXPECT_FALSE(fs::exists(path("a/means.npy")));
}

TEST_F(Program, ForceKeepsWhatTheUserEdited) {
  const std::string train =
      "train --samples 64 --set pretrain.steps=2 --set fewshot.steps=2 --out a";
  json_of(train);
  const std::set<std::string> own = files_in(path("a"));
  EXPECT_EQ(json_of(train + " --force")["warnings"].dump().find("kept"), std::string::npos);
  EXPECT_EQ(files_in(path("a")), own);

  // One byte each, with the size and the time as they were.
  const auto edit = [&](const std::string& name) {
    const fs::file_time_type time = fs::last_write_time(path(name));
    std::string bytes = contents(path(name));
    bytes.back() ^= 1;
    fs::last_write_time(write(name, bytes), time);
    return bytes;
  };
  std::map<std::string, std::string> kept{
      {"a/config.kept.toml", edit("a/config.toml")},
      {"a/basis.kept.npy", edit("a/basis.npy")},
      {"a/report_files/phases.kept.tex", edit("a/report_files/phases.tex")}};
  EXPECT_THAT(json_of("hessian --samples 100 --out a --force")["warnings"].dump(),
              HasSubstr("basis.npy is kept as basis.kept.npy"));
  EXPECT_FALSE(fs::exists(path("a/basis.npy")));
  EXPECT_FALSE(fs::exists(path("a/means.kept.npy")));

  kept["a/report_files/spectrum.kept.svg"] = edit("a/report_files/spectrum.svg");
  EXPECT_THAT(run("report a").err, HasSubstr("kept as spectrum.kept.svg"));
  json_of("hessian --samples 200 --out a --force");
  for (const auto& [name, bytes] : kept) EXPECT_TRUE(contents(path(name)) == bytes) << name;
}

TEST_F(Program, ForceKeepsTheFilesOfARunWithoutChecksums) {
  json_of("hessian --samples 100 --out a");
  fs::remove(path("a") / kLedgerFile);
  const std::string gradient = contents(path("a/gradient.npy"));
  json_of("sample --out a --force");
  EXPECT_TRUE(contents(path("a/gradient.kept.npy")) == gradient);
  EXPECT_TRUE(fs::exists(path("a/report_files/spectrum.kept.svg")));
  EXPECT_FALSE(fs::exists(path("a/gradient.npy")));
}

TEST_F(Program, APathThatMayNameTwoFilesIsRefused) {
  write("in/a.toml", "data = { dim = 2, means = 'mu.csv' }");
  for (const char* name : {"in/mu.csv", "mu.csv", "in/other.csv", "other.csv"})
    write(name, "1\n-1\n");
  json_of("hessian in/a.toml --samples 100");
  expect_refusals("hessian in/a.toml",
                  {{"--set data.means=other.csv", "working folder", "whole path"}});
  fs::remove(path("other.csv"));
  json_of("hessian in/a.toml --samples 100 --set data.means=other.csv");
}

TEST_F(Program, OneRunAtATimeHoldsAFolder) {
  {
    const FolderClaim other(path("a/b"), {}, false);
    expect_refusals("hessian --samples 100 --out a/b", {{"", "in use", "another folder"},
                                                        {"--force", "in use", "another folder"},
                                                        {"--resume", "in use", "another folder"}});
  }
  EXPECT_FALSE(fs::exists(path("a")));

  const std::string job = "hessian --backend cpu --samples 1e15 --out a --resume";
  EXPECT_EQ(run(job, "timeout -s KILL 0.5").status, 137);
  EXPECT_EQ(run(job, "timeout --preserve-status 0.5").status, 130);
}

TEST_F(Program, ARunFinishesWithoutItsStandardError) {
  for (const char* redirection : {"2>&-", "2>/dev/full"}) {
    fs::remove_all(path("a"));
    write("quiet.sh", std::string("exec \"$@\" ") + redirection);
    const Outcome outcome = run("hessian --samples 13 --out a", "sh quiet.sh");
    EXPECT_EQ(outcome.status, 0);
    EXPECT_THAT(outcome.out, HasSubstr("verdict"));
    EXPECT_EQ(read_result(path("a"))["samples"], 13);
  }
}

/// A run that is still going ten seconds after the signal is killed, and exits with 137.
TEST_F(Program, ASignalEndsLongStepsWithACheckpoint) {
  for (const std::string job :
       {"train --samples 1e11", "landscape --samples 1e11",
        "sample --set sample.from=model --set sample.steps=1e6 --set sample.count=1e4",
        "hessian --samples 64 --set data.dim=80 --set data.latent_dim=40"}) {
    fs::remove_all(path("a"));
    EXPECT_EQ(
        run(job + " --backend cpu --threads 2 --out a", "timeout --preserve-status -k 60 2").status,
        130)
        << job;
    EXPECT_TRUE(fs::exists(path("a/checkpoint.bin"))) << job;
  }
}

TEST_F(Program, ALogGetsAForecastForTheWholeJob) {
  const Outcome outcome =
      run("train --set starts.count=1e6 --set pretrain.steps=1e6 --threads 1 --backend cpu",
          "timeout 7");
  EXPECT_THAT(outcome.err,
              testing::ContainsRegex("after 5 s: training: start .* (days|years) left"));
}

TEST_F(Program, ALimitOnAddressSpaceIsRefusedAndDoesNotHang) {
  const Outcome outcome =
      run("hessian --samples 1e4", "ulimit -v 130000 && OPENBLAS_NUM_THREADS=1 timeout -s KILL 60");
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("ulimit -v"));
}

TEST_F(Program, TightMemoryGivesTheSameResultOnAnyThreads) {
  const auto on = [&](const std::string& threads) {
    const Outcome outcome =
        run("hessian --samples 64 --set data.dim=36 --set data.latent_dim=24 --backend cpu --json "
            "--threads " +
                threads,
            "ulimit -v 600000 && OPENBLAS_NUM_THREADS=1 timeout -s KILL 100");
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return untimed(Json::parse(outcome.out));
  };
  EXPECT_EQ(on("1"), on("16"));
}

TEST_F(Program, LaunchersThatStartNoMpiAreNoticed) {
  EXPECT_THAT(run("hessian --samples 100", "SLURM_STEP_NUM_TASKS=2").err, HasSubstr("--mpi"));
  EXPECT_THAT(run("hessian --samples 100", "SLURM_STEP_NUM_TASKS=2 WARMSTART_MPI=0").err,
              testing::Not(HasSubstr("--mpi")));
  const Outcome version = run("--version", "PMIX_RANK=0 SLURM_STEP_NUM_TASKS=2 timeout 60");
  EXPECT_EQ(version.status, 0);
  EXPECT_THAT(version.out, HasSubstr("warmstart"));
}

TEST_F(Scratch, AQuotaOfProcessorTimeIsReadInBothVersions) {
  write("two/cpu.max", "250000 100000\n");
  write("free/cpu.max", "max 100000\n");
  write("one/cpu.cfs_quota_us", "50000\n");
  write("one/cpu.cfs_period_us", "100000\n");
  write("free/cpu.cfs_quota_us", "-1\n");
  write("free/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(cpu_quota(path("two"), true), 2.5);
  EXPECT_EQ(cpu_quota(path("one"), false), 0.5);
  for (const bool unified : {true, false}) EXPECT_EQ(cpu_quota(path("free"), unified), INFINITY);
}

TEST(Threads, AreCountedAsOutsideSerialBlas) {
  const int outside = resolve_threads(0);
  const kernels::SerialBlas serial;
  const kernels::SerialBlas nested;
  EXPECT_EQ(resolve_threads(0), outside);
}

}  // namespace
}  // namespace warmstart::test
