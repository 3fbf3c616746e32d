// The element types that the kernels read, and their exact conversions.
// NVRTC has no standard headers, and cuda_fp16.h would need the CUDA toolkit's.

typedef long long int64;
typedef float float32;
typedef double float64;
struct float16 { unsigned short bits; };
struct bfloat16 { unsigned short bits; };

constexpr int WARP = 32;
constexpr unsigned WHOLE_WARP = 0xffffffffu;

#ifdef __CUDA_ARCH__
// CuPy compiles with -ftz=true, under which a cast would flush subnormal floats to zero.
__device__ inline double widen(float value) {
    double wide;
    asm("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(value));
    return wide;
}

__device__ inline float half_to_float(unsigned short bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}
#endif

__device__ inline double widen(double value) { return value; }

__device__ inline float decode(float16 value) { return half_to_float(value.bits); }
__device__ inline float decode(bfloat16 value) {
    return __uint_as_float(unsigned(value.bits) << 16);
}
__device__ inline float decode(float value) { return value; }
__device__ inline double decode(double value) { return value; }
