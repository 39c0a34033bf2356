// libFuzzer's entry to the readers that we wrote; ./dev fuzz runs it. Bytes must give an array
// whose every value can be read, or else a refusal.
#include <cstdlib>
#include <sstream>

#include "host/io/array.hpp"
#include "host/runtime/archive.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace warmstart;
  const std::string bytes(reinterpret_cast<const char*>(data), size);
  if (const std::optional<Entries> entries = unpack(bytes);
      entries && unpack(pack(*entries)) != entries)
    std::abort();
  try {
    std::istringstream in(bytes);
    io::NpyRows file(in, "input");
    file.read(file.rows() - 1, 1);
  } catch (const std::invalid_argument&) {  // most inputs are no .npy file
  }
  for (const io::TextLayout& layout : {io::TextLayout{},
                                       {true, true, ',', 1},
                                       {false, false, '.', 0, 1, false},
                                       {.columns = {1U, 0U}},
                                       {.columns = {"a"}},
                                       {.labels = true}}) {
    try {
      const io::Array array = io::parse_array(bytes, "input", "", layout, 1e6);
      for (std::int64_t i = 0; i < array.rows() * array.columns(); ++i) {
        [[maybe_unused]] const volatile double value =
            array.at(i / array.columns(), i % array.columns());
      }
    } catch (const std::invalid_argument&) {  // the right answer to most inputs
    }
  }
  return 0;
}
