// A server's loop with every kind of trend. Everything is freed before exit.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <deque>
#include <list>
#include <string>
#include <vector>

std::list<std::string> history;
std::vector<long> latencies;
std::deque<void*> cache;
std::vector<void*> batch;
void* volatile pool;
void* volatile reply;

__attribute__((noinline)) void remember_request() { history.emplace_back(200, 'r'); }

__attribute__((noinline)) void note_latency(long value) { latencies.push_back(value); }

__attribute__((noinline)) void* make_cache_entry() {
  reply = std::malloc(1000);
  return reply;
}

__attribute__((noinline)) void* make_batch_item() {
  reply = std::malloc(500);
  return reply;
}

__attribute__((noinline)) void start_pool() { pool = std::malloc(1 << 20); }

int main() {
  constexpr int kRequests = 3000;
  start_pool();
  for (int request = 0; request < kRequests; ++request) {
    remember_request();
    note_latency(request);
    cache.push_back(make_cache_entry());
    if (cache.size() > kRequests / 3) {
      std::free(cache.front());
      cache.pop_front();
    }
    batch.push_back(make_batch_item());
    if (batch.size() == kRequests / 4 + 1) {
      for (void* item : batch) std::free(item);
      batch.clear();
    }
    if (request % 10 == 0) usleep(5000);
  }
  for (void* entry : cache) std::free(entry);
  for (void* item : batch) std::free(item);
  std::free(pool);
  std::puts("served");
}
