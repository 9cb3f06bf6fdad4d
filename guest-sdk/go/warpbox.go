// Package warpbox gives buffers and CUDA kernels to Go programs that run on Warpbox. It is experimental.
//
// The program is sequential. Launches, writes, fills and copies return at once; the host runs them in any
// order that gives the sequential result, and a read waits only for the work that it needs. Goroutines may
// share everything here, but while one waits for the host, all do.
package warpbox

import (
	"time"

	"warpbox/internal/abi"
)

// DeviceLimits is what holds on every device that the program may run on.
type DeviceLimits struct {
	ComputeCapability  int
	Multiprocessors    int
	MaxThreadsPerBlock int
	MaxSharedBytes     int
	MemoryQuotaBytes   uint64
	KernelTimeout      time.Duration
	// Whether the kernels that the guard refuses run as written, without it.
	Dedicated bool
	// False where kernels run on the CPU.
	Accelerated bool
}

// Limits asks the host for its limits.
func Limits() DeviceLimits {
	c := abi.Begin()
	defer c.End()
	hostLimits(c.Out())
	r := c.Result()
	return DeviceLimits{
		ComputeCapability:  int(r.U32(0)),
		Multiprocessors:    int(r.U32(4)),
		MaxThreadsPerBlock: int(r.U32(8)),
		MaxSharedBytes:     int(r.U32(12)),
		MemoryQuotaBytes:   r.U64(16),
		KernelTimeout:      time.Duration(min(r.U64(24), 1<<63-1)),
		Dedicated:          r.U8(32) != 0,
		Accelerated:        r.U8(33) != 0,
	}
}

// Synchronize waits for all the program's work, and returns the first failure that no call has returned yet.
func Synchronize() error {
	_, err := call(nil, func(c abi.Call, _ []uint32) { hostSynchronize(c.Out()) })
	return err
}
