// Asks for memory through a wrapper, libc, a std:: template and Abseil, and keeps it.
#include <absl/strings/str_cat.h>
#include <locale.h>

#include <cstdio>
#include <cstring>
#include <string>
#include <vector>

extern "C" void* xmalloc(size_t size);
extern "C" void* wrap_make_table();

void* volatile kept[5];

__attribute__((noinline)) void through_wrapper() { kept[0] = xmalloc(100); }

__attribute__((noinline)) void through_library() { kept[1] = wrap_make_table(); }

__attribute__((noinline)) void through_libc() { kept[2] = strdup("nineteen characters"); }

__attribute__((noinline)) void through_template() { kept[3] = new std::vector<char>(1000); }

__attribute__((noinline)) void through_helper() {
  kept[4] = new std::string(absl::StrCat("a text that is longer than a small string: ", 1));
}

__attribute__((noinline)) void for_the_system() {
  setlocale(LC_ALL, "C.UTF-8");
  std::printf("%d\n", 1);
  kept[0] = kept[0];
}

int main() {
  through_wrapper();
  through_library();
  through_libc();
  through_template();
  through_helper();
  for_the_system();
}
