#include <new>
#include "check.h"

extern long news, deletes;

NOINLINE static void leak_beside_own_new() { LEAK(4117); }

template <class Action>
static void check_counted(Action action, const char* what) {
  long news_before = news, deletes_before = deletes;
  action();
  check(news == news_before + 1 && deletes == deletes_before + 1, what);
}

int main() {
  check_counted(
      [] {
        sink = operator new(40);
        operator delete(sink);
      },
      "plain forms");
  check_counted(
      [] {
        sink = operator new(40);
        operator delete(sink, 40);
      },
      "sized delete");
  check_counted(
      [] {
        sink = operator new[](40);
        operator delete[](sink);
      },
      "array forms");
  check_counted(
      [] {
        sink = operator new(40, std::nothrow);
        operator delete(sink);
      },
      "nothrow new");
  leak_beside_own_new();
  return failures;
}
