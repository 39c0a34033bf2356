// The program under a real mpirun.
#include "tests/support/jobs.hpp"
#include "tests/support/program.hpp"

namespace warmstart::test {
namespace {

using testing::HasSubstr;

class Mpi : public Program {
 protected:
  void SetUp() override {
    Program::SetUp();
    if (std::string_view(TEST_MPIRUN).empty()) GTEST_SKIP() << "this build has no Open MPI";
  }

  static std::string launcher(int ranks) {
    return fmt::format(
        "timeout -k 5 300 '{}' --allow-run-as-root --oversubscribe --bind-to none --mca "
        "mpi_yield_when_idle 1 -np {}",
        TEST_MPIRUN, ranks);
  }

  void expect_same_bits(const std::string& job, const std::vector<int>& rank_counts) {
    SCOPED_TRACE(job);
    ASSERT_EQ(run(job + " --backend cpu --out one --force").status, 0);
    for (const int ranks : rank_counts) {
      const Outcome outcome =
          run(job + " --backend cpu --out many --force --json", launcher(ranks));
      ASSERT_EQ(outcome.status, 0) << outcome.err;
      EXPECT_EQ(outcome.out, contents(path("many/result.json")));
      EXPECT_THAT(outcome.err, testing::ContainsRegex("ranks exchanged [1-9]"));
      expect_same_run(path("many"), path("one"));
    }
  }
};

TEST_F(Mpi, SamplesAreSharedWithTheSameBits) {
  expect_same_bits("hessian --samples 30000001", {2, 18});
  expect_same_bits("hessian --samples 13", {3});
  expect_same_bits("hessian --samples 1e6 --set estimate.sampler=sobol", {3});
  expect_same_bits("hessian --set stop.absolute=1e-2 --set model.free=all --set data.count=9", {2});
  expect_same_bits("hessian --samples 1e3 --set estimate.method=matrix-free", {3});
  expect_same_bits("train --set pretrain.steps=30 --set fewshot.steps=10", {2, 3});
  const std::string control = " --set estimate.control=true --set loss.t=[0.02,2]";
  expect_same_bits("hessian --samples 1e6" + control, {3});
  expect_same_bits("train --set pretrain.steps=30 --set fewshot.steps=10" + control, {2});
}

TEST_F(Mpi, UnionsAndFeaturesAreSharedWithTheSameBits) {
  write("union.toml", run("example union").out);
  write("features.toml", run("example features-spectrum").out);
  expect_same_bits("hessian union.toml --samples 1e5", {3});
  expect_same_bits("hessian features.toml --samples 3e4 --set model.width=300", {2, 3});
  const std::string brief = " --set pretrain.steps=10 --set fewshot.steps=10";
  expect_same_bits("train --set source.subspaces.count=2 --set model.factors=0.5" + brief, {2});
  expect_same_bits("train --samples 2e4 --set model.family=features --set model.width=40" + brief,
                   {3});
}

TEST_F(Mpi, SweepPointsAreSharedWithTheSameBits) {
  write("mu.csv", "1,0,0,0,0\n0,1,0,0,0\n");
  expect_same_bits(
      "hessian --samples 1e5 --set data.means=mu.csv --set sweep.loss.t=[0.1,-1,0.3,1,2,3,4]",
      {2, 3});
  expect_same_bits("hessian --samples 1e5 --set sweep.loss.t=[0.1,1]", {3});
  expect_same_bits("finetune --set sweep.network.kind=[\\\"linear\\\",\\\"deep-linear\\\"]", {2});
}

TEST_F(Mpi, ARunResumesOnAnotherNumberOfRanks) {
  // mpirun takes a second to pass a signal on, in which a fast machine would finish the job.
  write("rank.sh", "[ $OMPI_COMM_WORLD_RANK = 0 ] && echo $$ > leader\nexec \"$@\"");
  write("stop.sh",
        "\"$@\" & pid=$!\nwhile [ ! -e many/checkpoint.bin ] && kill -0 $pid; do sleep 0.01; "
        "done\nkill $(cat leader)\nwait $pid");
  for (const std::string job :
       {"hessian --samples 1.5e7",
        "hessian --samples 1e6 --set sweep.loss.t={from=0.1,to=2,count=14}"}) {
    ASSERT_EQ(run(job + " --backend cpu --out one --force").status, 0);
    std::filesystem::remove_all(path("many"));
    const std::string parts =
        job + " --backend cpu --out many --resume --checkpoint 0.2 --threads 1";
    EXPECT_NE(run(parts, "sh stop.sh " + launcher(2) + " sh rank.sh").status, 0);
    EXPECT_FALSE(std::filesystem::exists(path("many/result.json")));
    const Outcome resumed = run(parts, launcher(3));
    EXPECT_EQ(resumed.status, 0) << resumed.err;
    expect_same_run(path("many"), path("one"));
  }
}

TEST_F(Mpi, EveryRankReadsATableAsItsCheckpointDid) {
  write("x.csv", "0,1\n5,7\n9,4\n");
  write("job.toml",
        "data.points = 'x.csv'\nmodel = { basis = 1, means = [1] }\nestimate.samples = 100\n"
        "sweep.loss.t = [1, 2]");
  begin_in_format_1("hessian", path("job.toml"), path("a"));
  ASSERT_EQ(run("hessian job.toml --backend cpu --out a --resume", launcher(2)).status, 0);
  const Json points = required(read_result(path("a")), "points");
  ASSERT_EQ(points.size(), 2);
  for (const Json& point : points) EXPECT_EQ(optional(point, "problem.points"), 3) << point;
}

TEST_F(Mpi, AnErrorOnAnyRankEndsThemAll) {
  const Outcome refused = run("hessian --set loss.t=-1", launcher(3));
  EXPECT_EQ(refused.status, 2);
  EXPECT_EQ(refused.err.find("error: loss.t"), refused.err.rfind("error: loss.t"));
  EXPECT_THAT(refused.err, HasSubstr("error: loss.t"));

  write("second.sh", "[ $OMPI_COMM_WORLD_RANK = 1 ] && exec \"$@\" --threads 9999\nexec \"$@\"");
  const Outcome failed = run("hessian --backend cpu --samples 1e12", launcher(3) + " sh second.sh");
  EXPECT_EQ(failed.status, 1);
  EXPECT_THAT(failed.err, HasSubstr("rank 1: threads = 9999"));
}

}  // namespace
}  // namespace warmstart::test
