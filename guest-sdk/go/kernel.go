package warpbox

import (
	"math"
	"time"

	"warpbox/internal/abi"
)

// Shape is the grid and the block of a launch. Start from Grid or Covering, and set what differs.
type Shape struct {
	Grid, Block [3]int
	// Dynamic shared memory for each block.
	SharedBytes int
}

// Grid is as CUDA's <<<blocks, threads>>>.
func Grid(blocks, threads int) Shape {
	return Shape{Grid: [3]int{blocks, 1, 1}, Block: [3]int{threads, 1, 1}}
}

// Covering has enough blocks of 256 threads to give each of count elements a thread, and maybe some more.
func Covering(count int) Shape {
	if count <= 0 {
		return Grid(count, 256)
	}
	return Grid((count-1)/256+1, 256)
}

func (s Shape) numbers() (numbers [7]uint32, err error) {
	for i, n := range [...]int{s.Grid[0], s.Grid[1], s.Grid[2], s.Block[0], s.Block[1], s.Block[2], s.SharedBytes} {
		if n < 0 || n > math.MaxUint32 {
			return numbers, invalid("%d is out of range for a launch's shape", n)
		}
		numbers[i] = uint32(n)
	}
	return numbers, nil
}

// Kernel is ready to launch. It stays usable after its module is closed.
type Kernel struct{ handle *abi.Handle }

// Close releases the kernel. It never fails.
func (k *Kernel) Close() error {
	if k != nil {
		k.handle.Close()
	}
	return nil
}

// Launch queues a launch. An error here is about the call; the kernel's own comes with its results.
//
// Each argument is a buffer, a [Pointer], a [Struct], nil, a bool or a number. A number becomes the type of
// its parameter, and one that does not fit is an error. So is a buffer of other elements than the kernel
// shows that it takes; [Cast] it, if its bytes are right.
func (k *Kernel) Launch(shape Shape, args ...any) error {
	_, err := k.launch(shape, args, false)
	return err
}

// Time launches as Launch does, waits for the kernel, and returns its time on the device, or its error.
func (k *Kernel) Time(shape Shape, args ...any) (time.Duration, error) {
	return k.launch(shape, args, true)
}

func (k *Kernel) launch(shape Shape, args []any, isTimed bool) (time.Duration, error) {
	c := abi.Begin()
	defer c.End()
	if k == nil || c.Borrow(k.handle) == 0 {
		return 0, errClosed()
	}
	s, err := shape.numbers()
	if err != nil {
		return 0, err
	}
	list, err := lowerAll(c, "launch", args)
	if err != nil {
		return 0, err
	}
	id := c.Borrow(k.handle)
	if !isTimed {
		hostLaunch(id, s[0], s[1], s[2], s[3], s[4], s[5], s[6], list.Address, list.Length, c.Out())
		return 0, failure(c.Result(), 4)
	}
	hostLaunchTimed(id, s[0], s[1], s[2], s[3], s[4], s[5], s[6], list.Address, list.Length, c.Out())
	if err := failure(c.Result(), 4); err != nil {
		return 0, err
	}
	timing := c.Result().U32(4)
	defer hostTimingDrop(timing)
	hostElapsed(timing, c.Out())
	if err := failure(c.Result(), 8); err != nil {
		return 0, err
	}
	return time.Duration(c.Result().U64(8)), nil
}
