#pragma once

namespace warmstart::bench {

/// Float32 multiply-adds a second from registers alone, on the widest vectors. It is the best of
/// many short trials, because other work on the cores can only lower it.
double peak_multiply_adds(int threads);

}  // namespace warmstart::bench
