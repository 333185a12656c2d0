"""Allocates at the end of random chains of calls, and prints what `traceback` saw there.

Each way below leads to the next in another manner. The arguments are a seed and a count.
"""
import asyncio
import contextlib
import ctypes
import functools
import importlib
import json
import os
import random
import sys
import threading
import traceback

libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
dice = random.Random(int(sys.argv[1]))
seen = []
kept = []


def leaf():
    callers = [(frame.f_code.co_filename, frame.f_code.co_name, line)
               for frame, line in traceback.walk_stack(sys._getframe(1))]
    size, length = dice.randrange(5000, 6000), dice.randrange(2, 400)
    libc.malloc(size)
    small = b"x" * length
    kept.append(small)
    seen.append({"callers": callers, "malloc": size, "pymalloc": sys.getsizeof(small)})


def plain(onward):
    onward()


def over_several_lines(onward):
    return [
        1,
        onward(
        ),
        3]


def generator(onward):
    def numbers():
        yield 1
        yield onward()

    def delegate():
        yield from numbers()

    for _ in delegate():
        pass


def comprehension(onward):
    return [list(onward() for _ in range(1)) for _ in range(1)]


def coroutine(onward):
    async def inner():
        await asyncio.sleep(0)
        onward()

    async def outer():
        await inner()

    with contextlib.suppress(StopIteration):
        task = outer()
        while True:
            task.send(None)


def thread(onward):
    worker = threading.Thread(target=onward)
    worker.start()
    worker.join()


def key_function(onward):
    sorted([1], key=lambda _: onward())


def callback_from_c(onward):
    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    def compare(left, right):
        onward()
        return 0

    libc.qsort((ctypes.c_int * 2)(), ctypes.c_size_t(2), ctypes.c_size_t(4), compare)


def special_methods(onward):
    class Lazy:
        def __init__(self):
            self.missing

        def __getattr__(self, name):
            onward()

    Lazy()


def class_body(onward):
    class Body:
        onward()


def handler(onward):
    try:
        raise KeyError
    except KeyError:
        with contextlib.nullcontext():
            onward()


def recursion(onward, depth=None):
    depth = dice.randrange(8) if depth is None else depth
    return recursion(onward, depth - 1) if depth else onward()


def generated_code(onward):
    """Its code object dies, and the next gets the address."""
    name = dice.choice(["made", "größe", "関数"]) + str(dice.randrange(50))
    source = "\n" * dice.randrange(700) + f"def {name}():\n" + "  x = 1\n" * dice.randrange(300)
    exec(compile(f"{source}  onward()\n{name}()", f"<{name}>", "exec"), {"onward": onward})


def imported_module(onward):
    name = f"module_{len(importing)}"
    with open(f"{name}.py", "w") as file:
        file.write("import sys\nlist(range(99))\n\nsys.importing[-1]()\n")
    importing.append(onward)
    importlib.invalidate_caches()
    importlib.import_module(name)
    del sys.modules[name], importing[-1]


sys.path.insert(0, os.getcwd())
sys.importing = importing = []
WAYS = [plain, over_several_lines, generator, comprehension, coroutine, thread, key_function,
        callback_from_c, special_methods, class_body, handler, recursion, generated_code,
        imported_module]
for _ in range(int(sys.argv[2])):
    chain = leaf
    for way in dice.choices(WAYS, k=dice.randrange(6)):
        chain = functools.partial(way, chain)
    # Repeats take the paths for stacks that are known.
    for _ in range(dice.choice([1, 1, 2, 40])):
        chain()
print(json.dumps(seen), flush=True)
os._exit(0)
