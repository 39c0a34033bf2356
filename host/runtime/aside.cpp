#include "host/runtime/aside.hpp"

#include <future>
#include <list>
#include <mutex>
#include <thread>

#include "kernels/blas.hpp"

namespace warmstart {
namespace {

thread_local std::stop_token own_token;

/// Joined before BLAS frees the memory that they work in.
void keep_until_exit(std::jthread thread) {
  static std::mutex mutex;
  static std::list<std::jthread> threads;
  const std::scoped_lock lock(mutex);
  threads.push_back(std::move(thread));
}

}  // namespace

std::stop_token abandonment() { return own_token; }

void run_aside(std::function<void()> work, const std::function<void(double)>& report) {
  std::packaged_task<void(std::stop_token)> task([work = std::move(work)](std::stop_token token) {
    own_token = std::move(token);
    const kernels::SerialBlas serial;
    work();
  });
  std::future<void> done = task.get_future();
  std::jthread thread(std::move(task));
  try {
    while (done.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready) report(0);
  } catch (...) {
    thread.request_stop();
    keep_until_exit(std::move(thread));
    throw;
  }
  done.get();
}

}  // namespace warmstart
