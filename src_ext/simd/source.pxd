"""Describe an array of any real dtype to a kernel. See narrow.h."""

from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer


cdef extern from "narrow.h" nogil:
    enum:
        WINDOW
        INT8
        HALF
        SINGLE
        BOOLEAN
    ctypedef struct reader_t:
        void (*widen)(const void*, ptrdiff_t, double*) noexcept nogil
    ctypedef struct source_t:
        const char* values
        ptrdiff_t n, d, pitch, stride, size
        const reader_t* reader
    const reader_t* READERS[3]
    const char* value_address(source_t X, ptrdiff_t i, ptrdiff_t j)
    const void* window(const reader_t*, const void*, ptrdiff_t, ptrdiff_t, ptrdiff_t, double*)


cdef inline source_t source_of(X, int isa, bint as_double=False):
    """X is aligned, in native byte order, and kept alive by the caller. A vector is one row.

    float64 gets no reader. Nor does float32, unless it is to be read `as_double`.
    """
    cdef Py_buffer view
    cdef source_t source
    PyObject_GetBuffer(X, &view, PyBUF_RECORDS_RO)
    cdef int last = view.ndim - 1
    cdef char code = view.format[view.format[1] != 0]  # after any mark of byte order
    source.values, source.size = <const char*>view.buf, view.itemsize
    source.n, source.pitch = view.shape[0] if last else 1, view.strides[0] // view.itemsize
    source.d, source.stride = view.shape[last], view.strides[last] // view.itemsize
    PyBuffer_Release(&view)
    cdef int size_rank = (source.size > 1) + (source.size > 2) + (source.size > 4)
    if code == c"d" or (code == c"f" and not as_double):
        source.reader = NULL
    elif code == c"f" or code == c"e":
        source.reader = READERS[isa] + (SINGLE if code == c"f" else HALF)
    elif code == c"?":
        source.reader = READERS[isa] + BOOLEAN
    else:  # the codes of unsigned integers are capitals
        source.reader = READERS[isa] + INT8 + 2 * size_rank + (code < c"a")
    return source


cdef inline bint is_single(source_t X) noexcept nogil:
    """Say whether X takes the kernels that are compiled for float32."""
    return X.reader == NULL and X.size == 4


cdef inline const double* doubles(
    source_t X, ptrdiff_t i, ptrdiff_t start, ptrdiff_t n, double* buffer
) noexcept nogil:
    """Return n values of a contiguous row, of a source that is read as float64."""
    return <const double*>window(X.reader, value_address(X, i, 0), 8, start, n, buffer)
