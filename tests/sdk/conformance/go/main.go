package main

import (
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"

	"warpbox"
)

//go:embed kernels.ptx
var ptx string

const large = 50 << 20

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func failure(err error) (e *warpbox.Error) {
	if !errors.As(err, &e) {
		panic(fmt.Sprint("expected a failure, not ", err))
	}
	return e
}

func second[T any](_ T, err error) error { return err }

func list(buffer *warpbox.Buffer[uint32]) string {
	return strings.Trim(fmt.Sprint(must(buffer.ToSlice())), "[]")
}

func main() {
	module := must(warpbox.FromPTX(ptx))
	add := must(module.Kernel("add"))

	xs := make([]float32, 1000)
	for i := range xs {
		xs[i] = float32(i)
	}
	x := must(warpbox.FromSlice(xs))
	y := must(warpbox.FromSlice(slices.Repeat([]float32{2}, 1000)))
	check(must(module.Kernel("saxpy")).Launch(warpbox.Covering(1000), 1000, 3, x, y))
	ys := must(y.ToSlice())
	fmt.Println("launch:", ys[0], ys[1], ys[999])

	out := must(warpbox.Zeroed[int64](1))
	check(must(module.Kernel("mix")).Launch(warpbox.Grid(1, 1), -5000000000, 0.5, -3, 60000, out))
	fmt.Println("numbers:", must(out.ToSlice())[0])

	v := must(warpbox.Zeroed[uint32](8))
	check(add.Launch(warpbox.Grid(1, 3), must(v.Slice(2, 5)), 7))
	fmt.Println("views:", list(v))
	fmt.Println("read-only:", failure(must(v.ReadOnly()).Write(0, []uint32{1})).Code)
	fmt.Println("range:", failure(second(v.Slice(6, 9))).Code)

	check(add.Launch(warpbox.Grid(1, 5), must(v.Slice(0, 4)), 1))
	fault := failure(second(v.ToSlice()))
	fmt.Println("fault:", fault.Code, fault.Details["kernel"])
	check(v.Fill(1))
	fmt.Println("mended:", list(v))

	check(warpbox.Put("v", v))
	kept := must(warpbox.Get[uint32]("v"))
	check(warpbox.Remove("v"))
	after := "present"
	if errors.Is(second(warpbox.Get[uint32]("v")), warpbox.ErrNotFound) {
		after = "absent"
	}
	fmt.Println("store:", kept.Len(), must(kept.ToSlice())[0], after)

	recorded := must(warpbox.Record(func() error {
		x := must(warpbox.BufferInput[uint32](4))
		temporary := must(warpbox.Zeroed[uint32](4))
		check(add.Launch(warpbox.Grid(1, 4), temporary, must(warpbox.NumberInput())))
		check(x.CopyFrom(temporary))
		return add.Launch(warpbox.Grid(1, 4), x, 1)
	}))
	check(warpbox.PutPlan("p", recorded))
	plan := must(warpbox.GetPlan("p"))
	check(plan.Run(must(v.Slice(0, 4)), 10))
	check(plan.Run(must(v.Slice(4, 8)), 20))
	fmt.Println("plan:", list(v))
	refusal := failure(plan.Run(must(v.Slice(0, 2)), 30))
	fmt.Println("shorter:", refusal.Code, refusal.Details["step"])

	fmt.Println("quota:", failure(second(warpbox.Zeroed[byte](300<<20))).Code)

	check(must(module.Kernel("spin")).Launch(warpbox.Grid(1, 1), must(warpbox.Zeroed[uint32](1))))
	fmt.Println("timeout:", failure(warpbox.Synchronize()).Code)

	values := make([]uint32, large)
	for i := range values {
		values[i] = uint32(i) % 251
	}
	buffer := must(warpbox.FromSlice(values))
	tail := must(buffer.Slice(large-256, large))
	check(add.Launch(warpbox.Grid(1, 256), tail, 1))
	back := must(buffer.ToSlice())
	var sum uint32
	for i := 0; i < len(back); i += 4099 {
		sum += back[i]
	}
	fmt.Println("transfer:", len(back), sum, back[len(back)-1])
	check(errors.Join(tail.Close(), buffer.Close()))
	fmt.Println("released:", must(warpbox.Zeroed[uint32](large)).Len())
}
