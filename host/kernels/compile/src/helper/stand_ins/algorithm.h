#pragma once

// Older releases of libcu++ have this header under a private name only.
#if __has_include(<cuda/std/algorithm>)
#include <cuda/std/algorithm>
#else
#include <cuda/std/__algorithm_>
#endif

namespace std {
using namespace ::cuda::std;
}
