package warpbox

import (
	"errors"

	"warpbox/internal/abi"
)

type handles = []*abi.Handle

// call makes a call on some open handles, whose result is an error, or else a handle or nothing.
func call(on handles, invoke func(c abi.Call, ids []uint32)) (uint32, error) {
	c := abi.Begin()
	defer c.End()
	ids, err := borrow(c, on)
	if err != nil {
		return 0, err
	}
	invoke(c, ids)
	return c.Result().U32(4), failure(c.Result(), 4)
}

func borrow(c abi.Call, on handles) ([]uint32, error) {
	ids := make([]uint32, len(on))
	for i, handle := range on {
		ids[i] = c.Borrow(handle)
		if ids[i] == 0 {
			return nil, errClosed()
		}
	}
	return ids, nil
}

// callWithRoom is call, for what counts towards a quota. The collector knows nothing of the host's quotas, so
// at one of them it is run, and the call is made again for as long as that drops something.
func callWithRoom(on handles, invoke func(c abi.Call, ids []uint32)) (uint32, error) {
	for {
		before := abi.Dropped()
		id, err := call(on, invoke)
		if errors.Is(err, ErrQuotaExceeded) || errors.Is(err, ErrOutOfMemory) {
			abi.Collect()
			if abi.Dropped() != before {
				continue
			}
		}
		return id, err
	}
}

// create makes a call that returns a handle.
func create(on handles, drop func(uint32), invoke func(c abi.Call, ids []uint32)) (*abi.Handle, error) {
	id, err := callWithRoom(on, invoke)
	if err != nil {
		return nil, err
	}
	return abi.Own(id, drop), nil
}

// A host function cannot be used as a value.
func dropBuffer(id uint32) { hostBufferDrop(id) }
func dropModule(id uint32) { hostModuleDrop(id) }
func dropKernel(id uint32) { hostKernelDrop(id) }

func dropPlan(id uint32)   { hostPlanDrop(id) }
func dropNumber(id uint32) { hostDescriptorDrop(id) }
