// Enough of CUDA to run a kernel on the CPU. Each thread of a block is a fiber.
//
// A warp runs as far as it can before the next one starts, and blocks run one at a time, in either
// order. So a missing __syncthreads() reads stale memory on every run, not by chance.
#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <string>
#include <utility>

#define __global__
#define __device__
#define __shared__ static
using std::fma, std::isfinite, std::min;

static struct { unsigned x, y; } threadIdx, blockIdx, gridDim;

namespace shim {

enum State { AT_BALLOT, AT_BARRIER, DONE };
struct Fiber {
    alignas(64) char stack[64 << 10];
    jmp_buf resume;
    State state;
    bool started, vote;
};

static Fiber fibers[1024];
static jmp_buf scheduler;
static std::function<void()> body;
static unsigned ballot;

static void wait(State state) {
    fibers[threadIdx.x].state = state;
    if (!_setjmp(fibers[threadIdx.x].resume)) _longjmp(scheduler, 1);
}

static void serve() {
    for (;;) {
        body();
        wait(DONE);
    }
}

// swapcontext makes a system call, so contexts only start the fibers.
static void resume(unsigned thread) {
    Fiber& fiber = fibers[threadIdx.x = thread];
    if (_setjmp(scheduler)) return;
    if (std::exchange(fiber.started, true)) _longjmp(fiber.resume, 1);
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = fiber.stack;
    context.uc_stack.ss_size = sizeof fiber.stack;
    makecontext(&context, serve, 0);
    setcontext(&context);
}

// Returns false if the warp's threads do not all reach the same ballot or barrier.
static bool run_warp(unsigned first, bool backwards) {
    for (;;) {
        for (unsigned lane = 0; lane < 32; ++lane) resume(first + (backwards ? 31 - lane : lane));
        ballot = 0;
        for (unsigned lane = 0; lane < 32; ++lane) {
            if (fibers[first + lane].state != fibers[first].state) return false;
            ballot |= unsigned(fibers[first + lane].vote) << lane;
        }
        if (fibers[first].state != AT_BALLOT) return true;
    }
}

static bool run_block(unsigned size, bool backwards) {
    do {
        for (unsigned first = 0; first < size; first += 32) {
            if (!run_warp(backwards ? size - 32 - first : first, backwards)) return false;
        }
        for (unsigned first = 0; first < size; first += 32) {
            if (fibers[first].state != fibers[0].state) return false;
        }
    } while (fibers[0].state != DONE);
    return true;
}

template <class T> constexpr char kind =
    std::is_pointer_v<T> ? 'p' : sizeof(T) != 8 ? '?' : std::is_integral_v<T> ? 'i' : 'f';

// Like the driver, this takes a pointer to each argument. Unlike it, it checks their kinds.
template <class... Parameters>
const char* launch(void (*kernel)(Parameters...), unsigned grid_x, unsigned grid_y, unsigned size,
                   void** arguments, const char* kinds, bool backwards) {
    if (std::string{kind<Parameters>...} != kinds) return "the arguments do not fit the kernel";
    gridDim = {grid_x, grid_y};
    body = [&] {
        [&]<size_t... k>(std::index_sequence<k...>) {
            kernel(*static_cast<Parameters*>(arguments[k])...);
        }(std::index_sequence_for<Parameters...>());
    };
    for (unsigned k = 0; k < grid_x * grid_y; ++k) {
        const unsigned block = backwards ? grid_x * grid_y - 1 - k : k;
        blockIdx = {block % grid_x, block / grid_x};
        if (!run_block(size, backwards)) {
            for (Fiber& fiber : fibers) fiber.started = false;
            return "some threads missed a ballot or a barrier";
        }
    }
    return nullptr;
}

}  // namespace shim

#define EXPORT(kernel)                                                                          \
    extern "C" const char* launch_##kernel(unsigned x, unsigned y, unsigned size, void** values, \
                                           const char* kinds, bool backwards) {                 \
        return shim::launch(kernel, x, y, size, values, kinds, backwards);                      \
    }

inline void __syncthreads() { shim::wait(shim::AT_BARRIER); }

inline unsigned __ballot_sync(unsigned, bool vote) {
    shim::fibers[threadIdx.x].vote = vote;
    shim::wait(shim::AT_BALLOT);
    return shim::ballot;
}

inline int atomicAdd(int* address, int value) { return std::exchange(*address, *address + value); }
inline int __popc(unsigned bits) { return std::popcount(bits); }
inline int __ffs(unsigned bits) { return __builtin_ffs(bits); }
inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }

inline float half_to_float(unsigned short bits) {
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const double size = exponent == 31 ? (fraction ? NAN : INFINITY)
                        : exponent     ? std::ldexp(1024 + fraction, exponent - 25)
                                       : std::ldexp(fraction, -24);
    return bits >> 15 ? -size : size;
}
