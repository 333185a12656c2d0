// Prints what interposer/python/layout.h must say for the Python whose headers this is built with.
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#include <stddef.h>

#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif

#define AT(type, member) printf("%zu ", offsetof(type, member))
#define CONSTANT(name, value) printf("\n%s %zu", name, (size_t)(value))

static void print_thread_and_frame(void) {
  AT(PyThreadState, thread_id);
#if PY_MINOR_VERSION == 9
  AT(PyThreadState, frame);
#elif PY_MINOR_VERSION == 10
  AT(PyThreadState, frame), AT(PyThreadState, cframe), AT(CFrame, previous);
#elif PY_MINOR_VERSION <= 12
  AT(PyThreadState, cframe), AT(_PyCFrame, current_frame), AT(_PyCFrame, previous);
#else
  AT(PyThreadState, current_frame);
#endif

#if PY_MINOR_VERSION <= 10
  AT(PyFrameObject, f_back), AT(PyFrameObject, f_code), AT(PyFrameObject, f_lasti);
#elif PY_MINOR_VERSION == 11
  AT(_PyInterpreterFrame, previous), AT(_PyInterpreterFrame, f_code);
  AT(_PyInterpreterFrame, prev_instr), AT(_PyInterpreterFrame, is_entry);
#elif PY_MINOR_VERSION == 12
  AT(_PyInterpreterFrame, previous), AT(_PyInterpreterFrame, f_code);
  AT(_PyInterpreterFrame, prev_instr), AT(_PyInterpreterFrame, owner);
#else
  AT(_PyInterpreterFrame, previous), AT(_PyInterpreterFrame, f_executable);
  AT(_PyInterpreterFrame, instr_ptr), AT(_PyInterpreterFrame, owner);
#endif
}

static void print_code(void) {
  AT(PyCodeObject, co_filename), AT(PyCodeObject, co_name), AT(PyCodeObject, co_firstlineno);
#if PY_MINOR_VERSION == 9
  AT(PyCodeObject, co_lnotab);
#else
  AT(PyCodeObject, co_linetable);
#endif
#if PY_MINOR_VERSION <= 10
  printf("%zu ", sizeof(PyCodeObject));
#else
  AT(PyCodeObject, _co_firsttraceable), AT(PyCodeObject, co_code_adaptive);
#endif
}

int main(void) {
  printf("%d ", PY_MINOR_VERSION);
  print_thread_and_frame();
  print_code();
  printf("%zu %zu ", sizeof(PyASCIIObject), sizeof(PyCompactUnicodeObject));
  AT(PyHeapTypeObject, ht_cached_keys);
#if PY_MINOR_VERSION >= 11
  AT(PyThreadState, datastack_top);
#endif
  CONSTANT("kMethodOffset", offsetof(PyCFunctionObject, m_ml));
  CONSTANT("kTypeOffset", offsetof(PyObject, ob_type));
  CONSTANT("kLengthOffset", offsetof(PyVarObject, ob_size));
  CONSTANT("kTextStateOffset", offsetof(PyASCIIObject, state));
  CONSTANT("kBytesOffset", offsetof(PyBytesObject, ob_sval));
  CONSTANT("kBasicSizeOffset", offsetof(PyTypeObject, tp_basicsize));
  CONSTANT("kDeallocOffset", offsetof(PyTypeObject, tp_dealloc));
  CONSTANT("kTypeFlagsOffset", offsetof(PyTypeObject, tp_flags));
  CONSTANT("kBaseOffset", offsetof(PyTypeObject, tp_base));
  CONSTANT("kTypeDictOffset", offsetof(PyTypeObject, tp_dict));
  CONSTANT("kDictOffsetOffset", offsetof(PyTypeObject, tp_dictoffset));
  CONSTANT("kDictKeysOffset", offsetof(PyDictObject, ma_keys));
  CONSTANT("kDictValuesOffset", offsetof(PyDictObject, ma_values));
}
