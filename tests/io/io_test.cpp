// The readers, on files that NumPy wrote (data/arrays) and on text as common programs save it.
#include <gmock/gmock.h>
#include <zlib.h>

#include <functional>
#include <random>
#include <sstream>

#include "host/io/array.hpp"
#include "host/io/files.hpp"
#include "tests/support/problems.hpp"
#include "tests/support/scratch.hpp"

namespace warmstart::test {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;

const Matrix kStored{{1, -2, 3}, {4, 5, -6}};

Matrix read_fixture(const std::string& name) {
  return read_saved(data_file("arrays/" + name + ".npy"));
}

std::string refusal(const std::filesystem::path& file) {
  try {
    read_saved(file);
  } catch (const std::invalid_argument& error) {
    EXPECT_THAT(error.what(), HasSubstr(file.filename()));
    return error.what();
  }
  return "accepted";
}

std::string idx_file() { return "\0\0\x09\x02\0\0\0\2\0\0\0\3\x01\xFE\x03\x04\x05\xFA"s; }

class Files : public Scratch {
 protected:
  std::filesystem::path write_gzip(const std::string& name, const std::string& bytes) {
    gzFile file = gzopen(path(name).c_str(), "wb");
    gzwrite(file, bytes.data(), bytes.size());
    gzclose(file);
    return path(name);
  }
};

TEST(Npy, EveryTypeAndOrderGivesTheSameMatrix) {
  for (const std::string name :
       {"f2", "f4", "f8", "i1", "i2", "i4", "i8", "big-endian", "fortran", "version-2"}) {
    EXPECT_TRUE(near(read_fixture("matrix-" + name), kStored, 0)) << name;
  }
  const Matrix images = Vector::LinSpaced(24, 200, 223).reshaped(12, 2).transpose();
  EXPECT_TRUE(near(read_fixture("images"), images, 0));
  EXPECT_TRUE(near(read_fixture("images-fortran"), images, 0));
  EXPECT_TRUE(near(read_fixture("vector-bool"), Vector{{1, 0, 1}}, 0));
}

TEST(Npy, OtherContentIsRefusedByName) {
  EXPECT_THAT(refusal(data_file("arrays/bad-complex.npy")), HasSubstr("<c8"));
  EXPECT_THAT(refusal(data_file("arrays/bad-strings.npy")), HasSubstr("astype(float)"));
  EXPECT_THAT(refusal(data_file("arrays/bad-records.npy")), HasSubstr("records"));
  EXPECT_THAT(refusal(data_file("arrays/bad-empty.npy")), HasSubstr("empty"));
}

TEST(Npy, WritesTheBytesThatNumpyDoes) {
  std::ostringstream matrix;
  io::write_npy(matrix, {kStored.data(), 6}, {2, 3});
  EXPECT_EQ(matrix.str(), contents(data_file("arrays/matrix-f8.npy")));
  std::ostringstream vector;
  io::write_npy(vector, std::array{1.0, 0.0, 1.0}, {3});
  EXPECT_EQ(vector.str(), contents(data_file("arrays/vector.npy")));
}

TEST(Npy, SomeRowsAreReadWithoutTheRest) {
  std::istringstream whole(contents(data_file("arrays/matrix-big-endian.npy")));
  const io::Array second = io::NpyRows(whole, "x").read(1, 1);
  for (Index j = 0; j < 3; ++j) EXPECT_EQ(second.at(0, j), kStored(1, j));
  std::istringstream cut(whole.str().substr(0, whole.str().size() - 1));
  EXPECT_THROW(io::NpyRows(cut, "x"), std::invalid_argument);
}

TEST_F(Files, ContentDecidesTheFormat) {
  EXPECT_TRUE(near(read_saved(write("a.csv", idx_file())), kStored, 0));
  EXPECT_TRUE(near(read_saved(write_gzip("b.npy", idx_file())), kStored, 0));
  EXPECT_TRUE(near(read_saved(write_gzip("c", "1,-2,3\n4,5,-6")), kStored, 0));
  EXPECT_THAT(refusal(write("d.npy", "PK\3\4....")), HasSubstr("zip"));
  EXPECT_THAT(refusal(path("missing.npy")), HasSubstr("cannot open"));
}

TEST_F(Files, EveryCutIsRefused) {
  for (const std::string& whole :
       {contents(data_file("arrays/matrix-f4.npy")), contents(data_file("arrays/one.npz")),
        idx_file(), contents(write_gzip("whole", idx_file()))}) {
    for (std::size_t length = 0; length < whole.size(); ++length) {
      EXPECT_NE(refusal(write("cut", whole.substr(0, length))), "accepted") << length;
    }
  }
}

TEST_F(Files, ClaimedSizesAreCheckedBeforeAnyAllocation) {
  EXPECT_THAT(refusal(write("huge", "\0\0\x0E\x03"s + std::string(12, '\xFF') + "12345678")),
              HasSubstr("cut off"));
  EXPECT_THAT(refusal(write_gzip("bomb", std::string(2'000'000, '1'))), HasSubstr("more than"));
}

TEST_F(Files, DamageGivesAMatrixOrAnErrorButNoCrash) {
  std::mt19937 random(0);
  int refused = 0;
  for (const std::string& whole : {contents(data_file("arrays/images-fortran.npy")), idx_file(),
                                   ",\"a\",b\r\n0,1.5,2\r\n1,3,4e1\r\n"s}) {
    for (int trial = 0; trial < 1000; ++trial) {
      std::string bytes = whole;
      for (int n = 0; n <= trial % 3; ++n) {
        const char other =
            trial % 2 == 0 ? whole[random() % whole.size()] : static_cast<char>(random());
        bytes[random() % std::min<std::size_t>(bytes.size(), 80)] = other;
      }
      refused += refusal(write("damaged", bytes)) == "accepted" ? 0 : 1;
    }
  }
  EXPECT_GT(refused, 1000);
}

TEST_F(Files, TextFromCommonProgramsGivesTheSameMatrix) {
  for (const std::string& text : {
           "1,-2,3\n4,5,-6\n"s,
           "Basis, run 3\n\nx,y,z\n1,-2,3\n4,5,-6\n"s,
           "My matrix\n1,-2,3\n4,5,-6\n"s,
           "Means of run 3\n1 -2 3\n4 5 -6\n"s,
           "Tabelle 1;;\r\n;;\r\nGr\xF6\xDF;b;c\r\n1,0;-2;3\r\n4;5;-6,00\r\n"s,
           "sep=;\n1;-2;3\n4;5;-6\n"s,
           "1,0\t-2,0\t3\n4\t5\t-6\n"s,
           "\"1,0\",\"-2,0\",3\n4,5,-6\n"s,
           ";0;1;2\n0;1,0;-2,0;3,0\n1;4,0;5,0;-6,0\n"s,
           "mode,x,y,z\nleft,1,-2,3\nright,4,5,-6\n"s,
           "Unnamed: 0,0,1,2\n0,1,-2,3\n1,4,5,-6\n"s,
           "1,-2,3,\n4,5,-6,\n"s,
           "\xEF\xBB\xBFx,y,z\r\n1,-2,+3\r\n\r\n4, 5 ,-6\r\n,,\r\n"s,
           "# x, y, z\n1.0e+00 -2.0e+00 3.0e+00\n4.0e+00 5.0e+00 -6.0e+00\n"s,
           "   1.0  -2.0   3.0\n   4.0   5.0  -6.0\n"s,
           "1\t-2\t3\r4\t5\t-6\r"s,
           "a;b;c\n1,0;-2,0;3\n4;5,0;-6,0\n"s,
           ",0,1,2\n0,1.0,-2.0,3.0\n1,4.0,5.0,-6.0\n"s,
           "\"\",\"V1\",\"V2\",\"V3\"\n\"1\",1,-2,3\n\"2\",4,5,-6\n"s,
           "\"V1\" \"V2\" \"V3\"\n\"1\" 1 -2 3\n\"2\" 4 5 -6\n"s,
           "\xFF\xFE\x31\0\t\0-\0\x32\0\t\0\x33\0\n\0\x34\0\t\0\x35\0\t\0-\0\x36\0"s,
       }) {
    EXPECT_TRUE(near(read_saved(write("table", text)), kStored, 0)) << text;
  }
}

TEST_F(Files, TheUnicodeMinusIsAMinus) {
  // A first row of negative numbers must not pass for names.
  const Matrix wanted{{-1, -0.25}, {3, 4}};
  for (const std::string& text :
       {"−1,−2.5e−1\n3,4\n"s, "\xEF\xBB\xBF−1;−0,25\r\n3;4\r\n"s, "x y\n−1 −.25\n3 4"s}) {
    EXPECT_TRUE(near(read_saved(write("table", text)), wanted, 0)) << text;
  }
  for (const std::string& utf16 : {"\xFF\xFE\x12\x22\x37\0"s, "\xFE\xFF\x22\x12\0\x37"s})
    EXPECT_TRUE(near(read_saved(write("table", utf16)), Matrix::Constant(1, 1, -7), 0));
}

TEST_F(Files, DoubtfulTextIsRefusedWithItsPlace) {
  const auto refusal_of = [&](const std::string& text) { return refusal(write("table", text)); };
  EXPECT_THAT(refusal_of("1,2\n3,x\n"), HasSubstr("line 2, column 2"));
  EXPECT_THAT(refusal_of("1,2O\n3,4\n"), HasSubstr("line 1, column 2"));
  EXPECT_THAT(refusal_of("NA,NA\n3,4\n"), HasSubstr("line 1, column 1"));
  EXPECT_THAT(refusal_of("1,,2\n3,4,5\n"), HasSubstr("line 1, column 2"));
  EXPECT_THAT(refusal_of("1,1e999\n"), HasSubstr("line 1, column 2"));
  EXPECT_THAT(refusal_of("1,2,3\n4,5"), HasSubstr("line 2"));
  EXPECT_THAT(refusal_of("x\n1,5\n2,5\n"), HasSubstr("line 2"));
  EXPECT_THAT(refusal_of("1,2\n#DIV/0!,4\n"), HasSubstr("line 2, column 1"));
  EXPECT_THAT(refusal_of("#N/A,#N/A\n3,4\n"), HasSubstr("line 1, column 1"));
  EXPECT_THAT(refusal_of("1.200;0,5\n"), HasSubstr("thousands"));
  EXPECT_THAT(refusal_of("x,y\n"), HasSubstr("no numbers"));

  EXPECT_THAT(refusal_of("0,1\n0.5,2.5\n"), HasSubstr("header = true"));
  EXPECT_TRUE(near(read_saved(path("table"), {true}), Matrix{{0.5, 2.5}}, 0));
  EXPECT_TRUE(near(read_saved(path("table"), {false}), Matrix{{0, 1}, {0.5, 2.5}}, 0));
}

TEST_F(Files, AKeySettlesEachDoubt) {
  const std::vector<std::tuple<std::string, std::string, io::TextLayout, Matrix>> cases{
      {"0,1.5\n1,2.5\n2,3.5\n", "index = true", {.index = true}, Vector{{1.5, 2.5, 3.5}}},
      {"id,x\n1,1.5\n2,2.5\n3,3.5\n",
       "index = false",
       {.index = false},
       Matrix{{1, 1.5}, {2, 2.5}, {3, 3.5}}},
      {"a,1\nb,2\n", "index = true", {.index = true}, Vector{{1, 2}}},
      {"1,200\t3\n", "decimal = \",\"", {.decimal = ','}, Matrix{{1.2, 3}}},
      {"1.200;3\n", "decimal = \".\"", {.decimal = '.'}, Matrix{{1.2, 3}}},
      {"1,5\n2\n", "decimal = \",\"", {.decimal = ','}, Vector{{1.5, 2}}},
      {"x\n1,5\n2,5\n", "decimal = \",\"", {.decimal = ','}, Vector{{1.5, 2.5}}},
      {"Run 3\n1 2\n", "skip_lines", {.skip_lines = 1}, Matrix{{1, 2}}}};
  for (const auto& [text, key, layout, wanted] : cases) {
    EXPECT_THAT(refusal(write("table", text)), testing::AllOf(HasSubstr("line "), HasSubstr(key)))
        << text;
    EXPECT_TRUE(near(read_saved(path("table"), layout), wanted, 0)) << text;
  }
}

TEST_F(Files, ArchivesGiveTheArrayThatIsNamed) {
  for (const char* name : {"one.npz", "one.npz:arr_0", "two.npz:A"})
    EXPECT_TRUE(near(read_saved(data_file("arrays") / name), kStored, 0)) << name;
  EXPECT_THAT(refusal(data_file("arrays/two.npz")), HasSubstr("two.npz:A"));
  EXPECT_THAT(refusal(data_file("arrays/bad-sparse.npz")), HasSubstr("toarray"));
  std::string flipped = contents(data_file("arrays/one.npz"));
  flipped[200] ^= 1;  // in the numbers
  EXPECT_THAT(refusal(write("flipped", flipped)), HasSubstr("damaged"));
}

TEST_F(Files, AFailedWriteLeavesTheEarlierFile) {
  write("kept", "before");
  const auto fail = [](std::ostream& out) { (out << "half").setstate(std::ios::badbit); };
  EXPECT_THROW(io::PendingFile(path("kept"), fail), std::runtime_error);
  EXPECT_EQ(contents(path("kept")), "before");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(path("")), {}), 1);
}

io::Array parsed(const std::string& text, const io::TextLayout& layout = {}) {
  return io::parse_array(text, "x.txt", "", layout, 1e6);
}

Matrix values_of(const io::Array& array) {
  return Matrix::NullaryExpr(array.rows(), array.columns(),
                             [&](Index i, Index j) { return array.at(i, j); });
}

TEST(Text, RowNamesCommentsAndOddNumbersGiveTheCleanMatrix) {
  for (const char* text : {"V1 V2\n1 1.5 2.5\n2 3.5 4.5\n", "V1\tV2\n1\t1.5\t2.5\n2\t3.5\t4.5\n",
                           "\"1\" 1.5 2.5\n\"2\" 3.5 4.5\n", "\"1\",1.5,2.5\n\"2\",3.5,4.5\n",
                           ",Unnamed: 0,a,b\n0,0,1.5,2.5\n1,1,3.5,4.5\n",
                           ",Unnamed: 0.1,Unnamed: 0,0,1\n0,0,0,1.5,2.5\n1,1,1,3.5,4.5\n",
                           "1.5 2.5 # one, or two\n3.5 4.5\t#note\n",
                           "a,item #\n1.5,2.5\n3.5,4.5\n", "0.15D+01 0.25d1\n3.5 4.5\n"}) {
    const io::Array array = parsed(text);
    EXPECT_TRUE(near(values_of(array), Matrix{{1.5, 2.5}, {3.5, 4.5}}, 0)) << text;
    EXPECT_THAT(array.warnings, testing::IsEmpty()) << text;
  }
  EXPECT_TRUE(near(values_of(parsed("1e-400 -1E-999 1")), Matrix{{0, 0, 1}}, 0));
  EXPECT_THROW(parsed("1 -1e400"), std::invalid_argument);
}

testing::Matcher<std::function<void()>> refused_with(const std::string& cause,
                                                     const std::string& key) {
  return testing::ThrowsMessage<std::invalid_argument>(
      testing::AllOf(HasSubstr("x.txt, line "), HasSubstr(cause), HasSubstr(key)));
}

struct Ambiguous {
  std::string text, cause, key;
  io::TextLayout settled;
  Matrix wanted;
};

void expect_settled(const std::vector<Ambiguous>& cases) {
  for (const Ambiguous& each : cases) {
    EXPECT_THAT([&] { parsed(each.text); }, refused_with(each.cause, each.key)) << each.text;
    EXPECT_TRUE(near(values_of(parsed(each.text, each.settled)), each.wanted, 0)) << each.text;
  }
}

TEST(Text, AColumnThatMayBeAnIndexIsRefusedUntilAKeySaysWhich) {
  const Matrix points{{5, 7}, {9, 4}, {3, 8}};
  const std::string index = "index = true";
  const io::TextLayout by_name{.columns = {"x", "y"}};
  expect_settled({
      {"index,x,y\n17,5,7\n3,9,4\n250,3,8\n", "\"index\"", index, {.index = true}, points},
      {"index,x\n17,5\n3,9\n", "an index", index, {.index = false}, Matrix{{17, 5}, {3, 9}}},
      {",index,x,y\n0,17,5,7\n1,3,9,4\n2,250,3,8\n", "\"index\"", "columns", by_name, points},
      {"x,y,label\n5,7,1\n9,4,0\n3,8,1\n", "\"label\"", "columns", by_name, points},
      {"x,y,Total\n5,7,12\n9,4,13\n3,8,11\n", "sum up", "columns", by_name, points},
      {"# id x y\n17 5 7\n3 9 4\n250 3 8\n", "an index", index, {.index = true}, points},
      {"x y\n17 5 7\n3 9 4\n250 3 8\n", "under 2 names", index, {.index = true}, points},
      {"0,5,7\n1,9,4\n2,3,8\n", "an index", index, {.index = true}, points},
      {"1.0e+00 5 7\n2.0e+00 9 4\n3.0e+00 3 8\n", "an index", index, {.index = true}, points},
      {"0,1.5\n1,2.5\n", "an index", index, {.index = true}, Vector{{1.5, 2.5}}},
      {"17,.5\n3,.5\n25,.5\n4,.5\n9,.5\n1,.5\n8,.5\n6,.5\n",
       "an index",
       index,
       {.index = true},
       Vector::Constant(8, 0.5)},
  });
  EXPECT_THAT([] { parsed(",index,x\n0,17,5\n1,3,9\n", {.index = true}); },
              refused_with("\"index\"", "columns"));
}

TEST(Text, ARowThatMayBeNoDataIsRefusedUntilAKeySaysWhich) {
  const Matrix points{{5, 7}, {9, 4}};
  const Vector halves{{0.5, 1.5, 2.5}};
  const std::string names = "column names";
  const io::TextLayout footer{.skip_footer = 1};
  expect_settled({
      {"0,1\n5,7\n9,4\n", names, "header = true", {.header = true}, points},
      {"0,1\n5,7\n", names, "header = false", {.header = false}, Matrix{{0, 1}, {5, 7}}},
      {"0\n5\n9\n", names, "header = true", {.header = true}, Vector{{5, 9}}},
      {"2019,2020\n5,7\n9,4\n", names, "header = true", {.header = true}, points},
      {"\"3\",\"8\"\n5,7\n9,4\n", names, "header = true", {.header = true}, points},
      {"400,450\n.5,.5\n1.5,1.5\n2.5,2.5\n",
       names,
       "header = true",
       {.header = true},
       halves.replicate(1, 2)},
      {"name,x,y\na,5,7\nb,9,4\nTotal,14,11\n", "\"Total\"", "skip_footer", footer, points},
      {",x,y\n0,5,7\n1,9,4\nSomme,14,11\n", "\"Somme\"", "skip_footer", footer, points},
      {"name,x,y\na,5,7\nb,9,4\n,14,11\n", "sum up", "skip_footer", footer, points},
      {"name,x,y\na,5,7\nAll,9,4\n", "sum up", "or 0", {.skip_footer = 0}, points},
      {"5,7\n9,4\n5,7\n9,4\n28,22\n", "sum up", "skip_footer", footer, points.replicate(2, 1)},
      {"x,y\n5,7\n9,4\nTotal,11\n", "\"Total\"", "skip_footer", footer, points},
      {"5,7\n9,4\nSource: a survey\n", "no numbers", "skip_footer", footer, points},
      {"name,x,y\n#1,5,7\nb,9,4\n", "\"#1\"", "comments = false", {.comments = false}, points},
      {"name,x,y\n#1,5,7\n#2,9,4\n", "comments", "comments = false", {.comments = false}, points},
      {"name,x,y\na,5,7\n#b,1,1\nc,9,4\n", "\"#b\"", "comments = true", {.comments = true}, points},
      {"1,05\n2,5\n", "decimals", "decimal = \",\"", {.decimal = ','}, Vector{{1.05, 2.5}}},
  });
  EXPECT_THAT([] { parsed("5,7\n###,4\n9,4\n"); }, refused_with("\"###\"", "comments"));
  EXPECT_THAT([] { parsed("# x,y\n5,7\n9,4\n", {.header = true}); },
              refused_with("names above", "header = false"));
  EXPECT_EQ(parsed("0\n5\n9\n", {.labels = true}).rows(), 3);
}

TEST(Text, ValidCsvGivesTheCleanMatrix) {
  for (const char* text : {
           "name,x,y\n\"two\nlines\",5,7\nb,9,4\n",
           "name,x,y\r\na,5,7\r\n\"b,1,2\r\n\r\n# 3,4\r\nc\",9,4\r\n",
           "\"first\nname\",\"x\n(m)\",y\na,5,7\nb,9,4\n",
           "name,x,y\n\"say \"\"a, b\"\"\",5,7\ndisk 5\" wide,9,4\n",
           "name,x,y\n→ ©,5,7\na;b\tc | d <&> 50% $,9,4\n",
           "name;x;y\na, b;5;7\nc, 1, 2;9;4\n",
           "name,€,2θ\na,5,7\nb,9,4\n",
           "```csv\nx,y\n5,7\n9,4\n```\n",
           "|    |   x |   y |\n|---:|----:|----:|\n|  0 |   5 |   7 |\n|  1 |   9 |   4 |\n",
           "x,y\na,5,7\nb,9,4\n",
           "x,,y\n5,,7\n9,,4\n",
           "5,7,,\n9,4,,\n",
           "x,y\n5,7,\n9,4,\n",
       }) {
    const io::Array array = parsed(text);
    EXPECT_TRUE(near(values_of(array), Matrix{{5, 7}, {9, 4}}, 0)) << text;
    EXPECT_THAT(array.warnings, testing::IsEmpty()) << text;
  }
  EXPECT_EQ(parsed("sep=;\nx\n5\n9\n").rows(), 2);
  EXPECT_THAT(parsed("5,7\n,\n9,4\n").warnings, testing::ElementsAre(HasSubstr("line 2")));
}

TEST(Text, ARefusalNamesTheRightCause) {
  for (const auto& [text, cause, remedy] : std::vector<std::array<const char*, 3>>{
           {"x,notes,y\n5,,7\n9,,4\n", "the column is empty", "columns"},
           {"5,,7\n9,,4\n", "the column is empty", "columns"},
           {"x\nunknown\n5\n9\n", "\"unknown\"", "correct it"},
           {"x,kind,y\n5,a;b,7\n9,c;d,4\n", "\"a;b\"", "columns"},
           {"x,y\n$5,7\n$9,4\n", "\"$5\"", "without units"},
           {"name,x\n\"a,5\nb,9\n\"c\",3\n", "line 2: a quote", "double each quote"},
           {"name,x\n\"a\nb\",5\nc,\n", "line 4, column 2: a value is missing", "correct it"}})
    EXPECT_THAT([text = text] { parsed(text); }, refused_with(cause, remedy)) << text;
}

/// Work that grew with the square of the width would take many minutes here.
TEST(Text, AVeryWideTableIsRead) {
  constexpr Index kWidth = 200'000;
  std::string text;
  for (Index j = 0; j < kWidth; ++j) text += ",pixel" + std::to_string(j);
  for (Index i = 0; i < 2; ++i) {
    text += "\n" + std::to_string(i);
    for (Index j = 0; j < kWidth; ++j) text += "," + std::to_string((i + 2) * j);
  }
  const Matrix wanted = Vector{{2, 3}} * Vector::LinSpaced(kWidth, 0, kWidth - 1).transpose();
  EXPECT_TRUE(near(values_of(parsed(text)), wanted, 0));
}

TEST_F(Files, MissingValuesSparseFilesAndLabelsAreRefusedByName) {
  EXPECT_THAT(refusal(write("a.csv", "y\n1.5\n\"\"\n2.5\n")),
              HasSubstr("line 3, column 1: a value is missing"));
  EXPECT_THAT(
      refusal(write("b.mtx", "%%MatrixMarket matrix coordinate real general\n2 2 1\n1 1 0.5\n")),
      HasSubstr("Matrix Market"));
  EXPECT_THAT(refusal(write("c.csv", "1.5,2.5,cat\n3.5,4.5,dog\n")), HasSubstr("columns = "));
}

TEST(Columns, ARowThatMayBeMisreadDrawsAMessage) {
  const io::TextLayout first_two{.columns = {0U, 1U}};
  const io::TextLayout last_two{.columns = {1U, 2U}};
  const auto ambiguous = testing::ThrowsMessage<std::invalid_argument>(HasSubstr("header = true"));
  EXPECT_THAT([&] { parsed("0,1,label\n1.5,2.5,cat\n", first_two); }, ambiguous);
  EXPECT_THAT([&] { parsed(",0,1,label\n0,1.5,2.5,cat\n", last_two); }, ambiguous);
  EXPECT_THAT([&] { parsed("a,1.5,2.5\n#b,3.5,4.5\n", last_two); },
              refused_with("line 2", "comments = false"));
  EXPECT_EQ(parsed("# name,x,y\na,1.5,2.5\n\"#b\",3.5,4.5\n", last_two).rows(), 2);
}

TEST(Columns, ArePickedByPositionOrByName) {
  const Matrix wanted{{2.5, 1.5}, {4.5, 3.5}};
  const io::TextLayout by_position{.columns = {1U, 0U}};
  const io::TextLayout by_name{.columns = {"b", "a"}};
  EXPECT_TRUE(near(values_of(parsed("1.5,2.5,cat\n3.5,4.5,\"a, b\"\n", by_position)), wanted, 0));
  for (const char* text :
       {"a,b,kind\n1.5,2.5,cat\n3.5,4.5,\n", "kind;a;b\nx.y;1,5;2,5\ndog;3,5;4,5\n",
        "a,b,\n7,1.5,2.5,\n9,3.5,4.5,\n", ",a,b\n0,1.5,2.5\n1,3.5,4.5\n",
        "\"a\" \"b\"\n\"x\" 1.5 2.5\n\"y\" 3.5 4.5\n"})
    EXPECT_TRUE(near(values_of(parsed(text, by_name)), wanted, 0)) << text;

  const std::string npy = contents(data_file("arrays/matrix-fortran.npy"));
  EXPECT_TRUE(near(values_of(parsed(npy, by_position)), Matrix{{-2, 1}, {5, 4}}, 0));
  EXPECT_THROW(parsed(npy, by_name), std::invalid_argument);
  EXPECT_THROW(parsed("1.5\n2.5\n", by_position), std::invalid_argument);
}

}  // namespace
}  // namespace warmstart::test
