"""The path that keeps a site's reachable bytes alive."""
import pytest

from harness import sites_in
from pages import readable_text


def holders(heapledger, function, heap="malloc"):
    sites = sites_in(heapledger.processes(options=["--all-sites"]), function, heap)
    largest = max(sites, key=lambda site: site["outstanding"]["bytes"])
    return [(step["kind"], step["name"]) for step in largest["held_by"]]


def record(heapledger, program, *arguments):
    result = heapledger.run(program, *arguments)
    assert result.status == 0, result.err


def test_the_container_that_keeps_most_is_named_with_its_insertion(heapledger, build):
    record(heapledger, build(r"""
        #include <deque>
        #include <map>
        namespace server {
        auto *recent = new std::deque<char *>;
        auto *sessions = new std::map<int, char *>;
        }
        char *decode() { return new char[5000]; }
        void remember(int id, char *result) { (*server::sessions)[id] = result; }
        int main() {
          for (int id = 0; id < 1000; id++) {
            server::recent->push_back(decode());
            remember(id, server::recent->back());
            if (id > 50) server::recent->pop_front();
          }
        }""", compiler="c++"))
    path = holders(heapledger, "decode")
    assert path[::2] == [("global", "server::sessions"), ("block", "remember")] and len(path) == 3
    text = " ".join(heapledger("report", heapledger.ledger).out.split())
    assert "held by the global `server::sessions`, through" in text
    page = readable_text(heapledger("report", "--format", "html", heapledger.ledger).out)
    assert "held by the global `server::sessions`" in page.partition("</noscript>")[2]


def test_an_array_adds_up_and_neighbouring_variables_stay_apart(heapledger, build):
    record(heapledger, build(r"""
        #include <stdlib.h>
        void *single, *table[5000], *small, *large;
        void *make(size_t size) { return malloc(size); }
        void *other(size_t size) { return malloc(size); }
        int main(void) {
          for (int i = 0; i <= 5000; i++)
            *(i < 5000 ? &table[i] : &single) = make(i < 5000 ? 100 : 9000);
          for (int i = 0; i < 2; i++) *(i ? &large : &small) = other(i ? 900 : 100);
        }"""))
    assert holders(heapledger, "make") == [("global", "table")]
    assert holders(heapledger, "other") == [("global", "large")]


def test_each_kind_of_root_is_told_and_a_global_comes_before_a_stack(heapledger, build):
    plugin = build(r"""
        #include <stdlib.h>
        static __thread char padding[100000];
        static __thread void *plugin_cache;
        void by_plugin(void) { padding[1] = 1; plugin_cache = malloc(100); }
        """, "-shared", "-fPIC", name="plugin.so")
    record(heapledger, build(r"""
        #include <dlfcn.h>
        #include <pthread.h>
        #include <semaphore.h>
        #include <stdlib.h>
        #include <sys/mman.h>
        #include <unistd.h>
        __thread void *first_cache, *worker_cache;
        void *also_global;
        sem_t ready;
        void by_first_thread(void) { first_cache = malloc(100); }
        void by_worker(void) { worker_cache = malloc(100); }
        void *by_stack(void) { return malloc(100); }
        void *by_both(void) { return also_global = malloc(100); }
        void **reserve(void) { return mmap(0, 4096, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }
        void by_mapping(void **mapping) { *mapping = malloc(100); }
        void *work(void *unused) {
          void *volatile local = by_stack(), *volatile both = by_both();
          by_worker(), sem_post(&ready), pause();
        }
        int main(int argc, char **argv) {
          pthread_t thread;
          pthread_create(&thread, 0, work, 0);
          sem_wait(&ready);
          by_first_thread(), by_mapping(reserve());
          ((void (*)(void))dlsym(dlopen(argv[1], RTLD_NOW), "by_plugin"))();
        }""", "-pthread", "-ldl"), plugin)
    assert holders(heapledger, "by_first_thread") == [("thread_local", "first_cache")]
    assert holders(heapledger, "by_worker") == [("thread_local", "worker_cache")]
    assert holders(heapledger, "by_stack") == [("stack", None)]
    assert holders(heapledger, "by_both") == [("global", "also_global")]
    assert holders(heapledger, "by_mapping") == [("mapping", "reserve")]
    [site] = [site for site in sites_in(heapledger.processes(), "by_plugin")
              if site["outstanding"]["bytes"] == 100]
    [root] = site["held_by"]
    assert (root["name"], root["module"]) == ("plugin_cache", str(plugin))


@pytest.mark.parametrize("strip", [False, True])
def test_a_list_of_alternating_sites_has_a_short_path(heapledger, build, strip):
    record(heapledger, build(r"""
        #include <stdlib.h>
        static void **head;
        void push_odd(void) { void **node = malloc(100); *node = head; head = node; }
        void push_even(void) { void **node = malloc(200); *node = head; head = node; }
        int main(void) { for (int i = 0; i < 1000; i++) push_even(), push_odd(); }
        """, *(["-s", "-rdynamic"] if strip else [])))
    assert holders(heapledger, "push_even") == [("global", None if strip else "head"),
                                                ("block", "push_odd")]
    assert ("a global at main+0x" in heapledger("report", heapledger.ledger).out) == strip


def test_lost_blocks_have_no_holder(heapledger, build):
    record(heapledger, build(r"""
        #include <stdlib.h>
        void lose(void) { *(void **)malloc(100) = malloc(100); }
        int main(void) { lose(); }"""))
    sites = sites_in(heapledger.processes(), "lose")
    assert ["held_by" in site for site in sites] == [False, False]


def test_of_many_sites_the_heaviest_have_paths_that_lead_through_the_lightest(heapledger, build):
    record(heapledger, build(r"""
        #include <stdlib.h>
        static void **table, **box;
        static int count;
        void branch(int bits, int depth) {
          if (depth == 0) table[count] = malloc(16 + count), count++;
          else if (bits & 1) branch(bits / 2, depth - 1);
          else branch(bits / 2, depth - 1);
        }
        void make_box(void) { box = malloc(8); }
        void fill_box(void) { *box = malloc(100000); }
        int main(void) {
          table = calloc(5000, sizeof *table);
          for (int bits = 0; bits < 5000; bits++) branch(bits, 13);
          make_box(), fill_box();
        }"""))
    processes = heapledger.processes(options=["--all-sites"])
    with_path = [site for site in processes[0]["sites"] if "held_by" in site]
    assert len(with_path) == 4096
    sizes = sorted(site["outstanding"]["bytes"] for site in sites_in(processes, "branch")
                   if "held_by" in site)
    assert sizes == list(range(5016 - len(sizes), 5016)) and len(sizes) > 4090
    assert holders(heapledger, "fill_box") == [("global", "box"), ("block", "make_box")]
