"""Whole SGD fits: their order of rows, their epochs and their stopping rule. See pack.h."""

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from libc.math cimport INFINITY, isfinite, sqrt
from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memset

from source cimport is_single, source_of, source_t


cdef extern from "pack.h" nogil:
    enum:
        MOST_LANES
        SHORT_ROW
        OPTIMAL
        ADAPTIVE
        ORDERED
        ORDERED_LANES
        LONG_ROWS
        GRAM
    ctypedef double by_lane[MOST_LANES]
    ctypedef struct pack_t:
        by_lane alpha, l1_fraction, l2_fraction, epsilon, eta0, t0, intercept_rate
        by_lane label, positive_weight, negative_weight
        by_lane t, eta, scale, intercept, average_intercept, average_divisor, l1_total
        by_lane squares, sizes, objective, overflow
        const Py_ssize_t* codes[MOST_LANES]
        const double* sample_weight[MOST_LANES]
        double average_from, power_t
        int loss, schedule, has_l1, tracks_objective, is_single, shares_target
        void* w
        void* average
        void* l1_applied
        ptrdiff_t size
        double* dots
        ptrdiff_t n_dots
    ctypedef struct rows_t:
        source_t values
        const void* indices
        const void* indptr
        int index_size
        ptrdiff_t usual, longest
    ctypedef struct form_t:
        ptrdiff_t (*steps)(
            pack_t*, const rows_t*, const int32_t*, ptrdiff_t, double*
        ) noexcept nogil
        void (*dot)(const pack_t*, const rows_t*, ptrdiff_t, double*, double*) noexcept nogil
        void (*rescale)(pack_t*, int) noexcept nogil
    ctypedef void (*team_op)(
        pack_t**, const int32_t**, int, const rows_t*, ptrdiff_t
    ) noexcept nogil
    const form_t* FORMS[3][2]
    team_op TEAM_STEPS[3][2]
    void add_log_terms(pack_t*, int)

LANES = MOST_LANES
SHORT = SHORT_ROW

cdef enum:  # Work is counted in values read.
    STEP_WORK = 64  # beside the row's own values
    TURN_WORK = 1 << 16  # few enough values for the next pack to find them in the L2 cache
    TURN_ROWS = 32  # or the weights would be loaded for too few rows
    LONGEST_TURN = 1 << 20
    CALL_WORK = 1 << 22  # between returns to Python, where Ctrl-C is noticed
    TEAM_STEPS_AT_ONCE = 1 << 14
    LEAST_TEAM = 3  # fewer fits are quicker one at a time

cdef struct Progress:
    double tol, max_iter, patience  # `tol` is -∞ if there is none
    double best, cost, n_no_change
    bint is_done
    Py_ssize_t epochs
    double t, average_intercept  # as they were at the end, since the other lanes go on


cdef class Rows:
    """A dense matrix with contiguous rows, or the three arrays of a CSR one."""

    cdef rows_t rows
    cdef int isa
    cdef object arrays
    cdef readonly bint is_ordered  # whether a row's terms are added in order, as lanes need

    def __init__(self, int isa, values, indices=None, indptr=None, Py_ssize_t longest=0):
        """`longest` is the length of the longest sparse row, if the values must be converted."""
        cdef source_t starts
        self.isa, self.arrays = isa, (values, indices, indptr)
        self.rows.values = source_of(values, isa)
        self.rows.usual = self.rows.values.d
        self.is_ordered = indices is not None or self.rows.values.d < SHORT_ROW
        self.rows.longest = longest
        if indices is not None:
            starts = source_of(indptr, isa)
            self.rows.indices, self.rows.indptr = source_of(indices, isa).values, starts.values
            self.rows.index_size = starts.size
            self.rows.usual //= starts.d - 1
        elif self.is_ordered:
            self.rows.longest = self.rows.values.d


cdef class Pack:
    """Jobs that agree on their order of rows and on `Settings.shared`, in progress."""

    cdef pack_t storage[2]
    cdef pack_t* fits  # in `storage`, on a cache line, so that no vector straddles two
    cdef Progress progress[MOST_LANES]
    cdef const form_t* form
    cdef Rows source
    cdef object jobs, vectors  # keep the arrays alive
    cdef readonly int n_lanes
    cdef readonly Py_ssize_t epoch
    cdef readonly bint is_done, has_failed
    cdef int n_fits
    cdef bint shuffles
    cdef uint32_t seed
    cdef const Py_ssize_t* among
    cdef const Py_ssize_t* validation
    cdef Py_ssize_t n_rows, n_validation, n_left
    # Each has `n_rows` entries. In `order`, a row that is set aside for validation is ~row.
    cdef int32_t* permutation
    cdef int32_t* order
    cdef int32_t* spare
    cdef double* room

    def __init__(self, list jobs, double intercept_rate, bint single):
        cdef int lane
        self.fits = <pack_t*>(<char*>self.storage + -<size_t>self.storage % 64)
        first, settings = jobs[0], jobs[0].settings
        self.jobs, self.n_fits = jobs, len(jobs)
        self.n_lanes = 1 if self.n_fits == 1 else MOST_LANES
        self.seed, self.shuffles = first.seed, settings.shuffle
        self.n_rows = len(first.codes if first.among is None else first.among)
        self.among = <const Py_ssize_t*>address(first.among)
        if first.validation is not None:
            self.validation = <const Py_ssize_t*>address(first.validation)
            self.n_validation = len(first.validation)
        (
            self.fits.loss, self.fits.schedule, self.fits.has_l1, self.fits.power_t,
            self.fits.average_from,
        ) = settings.shared
        self.fits.is_single, self.fits.shares_target = single, True
        for lane in range(self.n_lanes):
            self.set_lane(lane, jobs[min(lane, self.n_fits - 1)], intercept_rate)
        for lane in range(self.n_fits, self.n_lanes):
            self.freeze(lane)

    def __dealloc__(self):
        PyMem_RawFree(self.permutation)
        PyMem_RawFree(self.room)

    cdef set_lane(self, int lane, job, double intercept_rate):
        cdef pack_t* f = self.fits
        cdef Progress* progress = &self.progress[lane]
        settings = job.settings
        f.alpha[lane], f.epsilon[lane] = settings.alpha, settings.epsilon
        f.l1_fraction[lane], f.l2_fraction[lane] = settings.l1_fraction, settings.l2_fraction
        f.eta[lane] = f.eta0[lane] = settings.eta0
        if f.schedule == OPTIMAL:
            f.t0[lane] = 1 / (sqrt(1 / sqrt(f.alpha[lane])) * f.alpha[lane])
        f.intercept_rate[lane] = intercept_rate if settings.fit_intercept else 0
        f.scale[lane] = f.average_divisor[lane] = 1
        f.t[lane], f.intercept[lane] = job.start.t, job.start.intercept
        f.average_intercept[lane] = job.start.average_intercept
        f.label[lane] = job.label
        f.negative_weight[lane], f.positive_weight[lane] = job.class_weight
        f.codes[lane] = <const Py_ssize_t*>address(job.codes)
        f.sample_weight[lane] = <const double*>address(job.sample_weight)
        if f.codes[lane] != f.codes[0] or f.sample_weight[lane] != f.sample_weight[0]:
            f.shares_target = False
        if job.validation is None and (settings.tol is not None or settings.verbose):
            f.tracks_objective = True
        progress.tol = -INFINITY if settings.tol is None else settings.tol
        progress.max_iter, progress.patience = settings.max_iter, settings.n_iter_no_change
        progress.best = INFINITY

    def set_norms(self, int lane, double squares, double sizes):
        """Give the squared L2 norm and the L1 norm of starting weights."""
        self.fits.squares[lane], self.fits.sizes[lane] = squares, sizes

    def use_rows(self, Rows source, w, average, l1_applied):
        """Hold the weights in these vectors, of shape (features, lanes), or None if unused."""
        cdef int form = ORDERED if source.is_ordered else LONG_ROWS
        form = ORDERED_LANES if self.n_lanes > 1 else form
        self.form = FORMS[source.isa][is_single(source.rows.values)] + form
        self.room = <double*>allocate(2 * source.rows.longest * sizeof(double))
        self.attach(source, w, average, l1_applied)

    def use_gram(self, Rows gram, w, average, dots):
        """Hold them as factors of the rows, and of two more vectors. `dots` is X times them."""
        self.form = FORMS[gram.isa][0] + <int>GRAM
        self.fits.dots, self.fits.n_dots = <double*>address(dots), gram.rows.values.d
        self.attach(gram, w, average, dots)

    cdef attach(self, Rows source, w, average, third):
        self.source, self.vectors = source, (w, average, third)
        self.fits.w, self.fits.size = address(w), len(w)
        self.fits.average, self.fits.l1_applied = address(average), address(third)
        if self.permutation == NULL:
            self.permutation = <int32_t*>allocate(3 * self.n_rows * sizeof(int32_t))
            self.order = self.permutation + self.n_rows
            self.spare = self.order + self.n_rows

    def end(self, int lane):
        """Return a fit's intercept, its average, the number of its next step, and its epochs."""
        cdef Progress* progress = &self.progress[lane]
        return self.fits.intercept[lane], progress.average_intercept, progress.t, progress.epochs

    def cost(self, int lane):
        """Return what the stopping rule last measured: the objective, or minus the accuracy."""
        return self.progress[lane].cost

    cdef void begin(self) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.n_rows):
            self.permutation[i] = i
            self.order[i] = i if self.among == NULL else self.among[i]
        for i in range(self.n_validation):
            self.order[self.validation[i]] = ~self.order[self.validation[i]]
        if self.shuffles:
            shuffle(self.permutation, self.n_rows, self.seed)

    cdef void begin_epoch(self) noexcept nogil:
        """Every epoch shuffles with the same seed, which is to apply the same permutation."""
        cdef Py_ssize_t i, n = 0
        if self.epoch == 0:
            self.begin()
        self.epoch += 1
        self.n_left = self.n_rows - self.n_validation
        for i in range(self.n_rows):
            self.spare[i] = self.order[self.permutation[i]]
        self.order, self.spare = self.spare, self.order
        for i in range(self.n_rows if self.n_validation else 0):
            self.spare[n] = self.order[i]
            n += self.order[i] >= 0
        memset(self.fits.objective, 0, sizeof(by_lane))

    cdef Py_ssize_t steps_left(self, double last_epoch) noexcept nogil:
        """Return how many steps this epoch has left, after beginning one if that is due."""
        if self.is_done or self.has_failed:
            return 0
        if self.n_left == 0 and self.epoch < last_epoch:
            self.begin_epoch()
        return self.n_left

    cdef const int32_t* next_rows(self) noexcept nogil:
        cdef const int32_t* rows = self.spare if self.n_validation else self.order
        return rows + self.n_rows - self.n_validation - self.n_left

    cdef void count_steps(self, Py_ssize_t n) noexcept nogil:
        self.n_left -= n
        self.check()
        if self.n_left == 0 and not self.has_failed:
            self.end_epoch(self.n_rows - self.n_validation)
            self.check()

    cdef Py_ssize_t take_turn(self, double last_epoch) noexcept nogil:
        """Take some steps, and return their work, which is 0 if none are left."""
        cdef const rows_t* X = &self.source.rows
        cdef Py_ssize_t row_work = X.usual + STEP_WORK, work = 0, asked, done
        cdef Py_ssize_t left = max(TURN_WORK // row_work, min(TURN_ROWS, LONGEST_TURN // row_work))
        left = max(left, 1)
        while left and work < CALL_WORK and self.steps_left(last_epoch):
            asked = min(left, self.n_left)
            done = self.form.steps(self.fits, X, self.next_rows(), asked, self.room)
            left -= done
            work += done * row_work + (self.fits.size if done < asked else 0)
            self.count_steps(done)
        return work

    cdef void check(self) noexcept nogil:
        cdef int lane
        for lane in range(self.n_fits):
            if self.fits.overflow[lane] != 0:
                self.has_failed = True

    cdef void end_epoch(self, Py_ssize_t n_steps) noexcept nogil:
        cdef int lane
        cdef by_lane costs
        for lane in range(self.n_fits):
            add_log_terms(self.fits, lane)
            costs[lane] = self.fits.objective[lane] / n_steps
        if self.n_validation:
            self.validate(costs)
        self.is_done = True
        for lane in range(self.n_fits):
            if self.progress[lane].is_done:
                continue
            if self.has_converged(lane, costs[lane]) or self.epoch == self.progress[lane].max_iter:
                self.finish(lane)
            else:
                self.is_done = False

    cdef void validate(self, double* costs) noexcept nogil:
        """Set each lane's cost to minus its accuracy on the rows that were set aside."""
        cdef pack_t* f = self.fits
        cdef by_lane dots, right, total
        cdef Py_ssize_t i, row
        cdef int lane
        cdef double weight
        memset(right, 0, sizeof(by_lane))
        memset(total, 0, sizeof(by_lane))
        for i in range(self.n_validation):
            row = self.validation[i] if self.among == NULL else self.among[self.validation[i]]
            self.form.dot(f, &self.source.rows, row, self.room, dots)
            for lane in range(self.n_fits):
                weight = 1 if f.sample_weight[lane] == NULL else f.sample_weight[lane][row]
                total[lane] += weight
                f.overflow[lane] += dots[lane] - dots[lane]
                # scikit-learn leaves the pending L2 decay out. To stop at its epoch, so do we.
                if (dots[lane] + f.intercept[lane] > 0) == (f.codes[lane][row] == f.label[lane]):
                    right[lane] += weight
        for lane in range(self.n_fits):
            costs[lane] = -right[lane] / total[lane]

    cdef bint has_converged(self, int lane, double cost) noexcept nogil:
        cdef Progress* progress = &self.progress[lane]
        cdef bint has_stalled = cost > progress.best - progress.tol
        progress.cost, progress.epochs = cost, self.epoch
        progress.n_no_change = progress.n_no_change + 1 if has_stalled else 0
        progress.best = min(progress.best, cost)
        if progress.n_no_change < progress.patience:
            return False
        if self.fits.schedule == ADAPTIVE and self.fits.eta[lane] > 1e-6:
            self.fits.eta[lane] /= 5
            progress.n_no_change = 0
            return False
        return True

    cdef void finish(self, int lane) noexcept nogil:
        """Turn the lane's vectors into the weights and their average themselves."""
        cdef pack_t* f = self.fits
        cdef Progress* progress = &self.progress[lane]
        cdef double largest = max(abs(f.intercept[lane]), abs(f.average_intercept[lane]))
        self.form.rescale(f, lane)
        # The intercepts train in float64, but the model uses them in X's precision.
        if not isfinite(<float>largest if f.is_single else largest):
            self.has_failed = True
        progress.t = f.t[lane]
        progress.average_intercept = f.average_intercept[lane]
        self.freeze(lane)

    cdef void freeze(self, int lane) noexcept nogil:
        """Make every later step leave the lane's vectors and its intercept as they are."""
        cdef pack_t* f = self.fits
        cdef Py_ssize_t j, size = 4 if f.is_single else 8
        self.progress[lane].is_done = True
        f.positive_weight[lane] = f.negative_weight[lane] = 0
        f.l1_fraction[lane] = f.l2_fraction[lane] = f.l1_total[lane] = 0
        for j in range(f.size if f.has_l1 and self.n_lanes > 1 else 0):
            memset(<char*>f.l1_applied + (j * MOST_LANES + lane) * size, 0, size)


def advance(list packs, double last_epoch, bint in_teams=False):
    """Let the packs take turns for a while. Say whether they have more to do by `last_epoch`.

    Packs `in_teams` are single fits on short dense rows, which agree on `Settings.shared`.
    """
    cdef Py_ssize_t k, n = len(packs), total = 0, work = 1
    cdef void** each = <void**>allocate(n * sizeof(void*))
    for k in range(n):
        each[k] = <void*><Pack?>packs[k]
    with nogil:
        while work and total < CALL_WORK:
            work = take_turns_in_teams(each, n, last_epoch) if in_teams else 0
            for k in range(0 if work else n):
                work += (<Pack>each[k]).take_turn(last_epoch)
            total += work
    PyMem_RawFree(each)
    return work > 0


cdef Py_ssize_t take_turns_in_teams(void** packs, Py_ssize_t n, double last_epoch) noexcept nogil:
    """Step the first packs that have steps left, and send them to the back. Return the work."""
    cdef pack_t* fits[MOST_LANES]
    cdef const int32_t* rows[MOST_LANES]
    cdef void* team[MOST_LANES]
    cdef Py_ssize_t k, n_others = 0, n_steps = TEAM_STEPS_AT_ONCE
    cdef int lane, size = 0
    for k in range(n):
        if size < MOST_LANES and (<Pack>packs[k]).steps_left(last_epoch):
            team[size], fits[size] = packs[k], (<Pack>packs[k]).fits
            rows[size] = (<Pack>packs[k]).next_rows()
            n_steps = min(n_steps, (<Pack>packs[k]).n_left)
            size += 1
        else:
            packs[n_others] = packs[k]
            n_others += 1
    for lane in range(size):
        packs[n_others + lane] = team[lane]
    if size < LEAST_TEAM:
        return 0
    cdef const rows_t* X = &(<Pack>team[0]).source.rows
    TEAM_STEPS[(<Pack>team[0]).source.isa][is_single(X.values)](fits, rows, size, X, n_steps)
    for lane in range(size):
        (<Pack>team[lane]).count_steps(n_steps)
    return n_steps * (X.usual + STEP_WORK)


cdef void shuffle(int32_t* order, uint32_t n, uint32_t seed) noexcept nogil:
    """Shuffle in place as scikit-learn does: forward Fisher–Yates, driven by xorshift32."""
    cdef uint32_t i, j, state = seed or 1
    for i in range(n - 1):
        state ^= state << 13
        state ^= state >> 17
        state ^= state << 5
        j = i + (state & 0x7FFFFFFFU) % (n - i)
        order[i], order[j] = order[j], order[i]


cdef void* address(array) except? NULL:
    """Return where a contiguous array begins, or NULL for None."""
    cdef Py_buffer view
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
    cdef void* start = view.buf
    PyBuffer_Release(&view)
    return start


cdef void* allocate(size_t n_bytes) except NULL:
    # Raw, since AddressSanitizer cannot see inside the pools that PyMem_Malloc uses.
    cdef void* memory = PyMem_RawMalloc(n_bytes)
    if memory == NULL:
        raise MemoryError
    return memory
