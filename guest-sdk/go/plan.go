package warpbox

import (
	"reflect"

	"warpbox/internal/abi"
)

// Plan is recorded launches, products, writes, fills and copies. A run costs about as much as one launch.
type Plan struct{ handle *abi.Handle }

// Number stands for a number that each run of a plan gives. Pass it to kernels.
type Number struct{ handle *abi.Handle }

// Record records the work that calls would queue, and queues none of it. There, [Zeroed] gives a temporary
// that each run makes anew. Any other buffer is captured: each run uses it as it is then.
//
// The calls of every goroutine are recorded meanwhile, so no other should use the GPU.
func Record(calls func() error) (*Plan, error) {
	if _, err := call(nil, func(c abi.Call, _ []uint32) { hostPlanStart(c.Out()) }); err != nil {
		return nil, err
	}
	defer abandon()
	if err := calls(); err != nil {
		return nil, err
	}
	// A second try would find no recording, so this makes no room.
	id, err := call(nil, func(c abi.Call, _ []uint32) { hostPlanFinish(c.Out()) })
	if err != nil {
		return nil, err
	}
	return &Plan{abi.Own(id, dropPlan)}, nil
}

func abandon() {
	defer abi.Begin().End()
	hostPlanAbandon()
}

// BufferInput declares the next argument of the plan that is being recorded, and returns a buffer that
// stands for it. A run's buffer may have another length.
func BufferInput[T Element](length int) (*Buffer[T], error) {
	return newBuffer[T](nil, func(c abi.Call, _ []uint32) {
		hostBufferInput(bytesIn[T](length), elementCode(reflect.TypeFor[T]()), c.Out())
	})
}

// NumberInput does the same for a number.
func NumberInput() (Number, error) {
	handle, err := create(nil, dropNumber, func(c abi.Call, _ []uint32) { hostNumberInput(c.Out()) })
	return Number{handle}, err
}

func (p *Plan) raw() *abi.Handle {
	if p == nil {
		return nil
	}
	return p.handle
}

// Run queues the work, with a buffer or a number for each input. If any of it would be refused, none is queued.
func (p *Plan) Run(args ...any) error {
	c := abi.Begin()
	defer c.End()
	id := c.Borrow(p.raw())
	if id == 0 {
		return errClosed()
	}
	list, err := lowerAll(c, "plan", args)
	if err != nil {
		return err
	}
	hostPlanRun(id, list.Address, list.Length, c.Out())
	return failure(c.Result(), 4)
}

// Close releases the plan. It never fails.
func (p *Plan) Close() error {
	p.raw().Close()
	return nil
}
