// What the conformance scenario leaves out.
package main

import (
	_ "embed"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"warpbox"
)

//go:embed kernels.ptx
var ptx string

type job struct {
	Out   uint64
	Count int32
	Value float32
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func show[T warpbox.Element](label string, buffer *warpbox.Buffer[T]) {
	fmt.Println(label+":", strings.Trim(fmt.Sprint(must(buffer.ToSlice())), "[]"))
}

func arguments() {
	module := must(warpbox.FromPTX(ptx))
	one := warpbox.Grid(1, 1)
	put := must(module.Kernel("put"))
	x := must(warpbox.Zeroed[float32](4))
	bytes := must(binary.Append(nil, binary.LittleEndian, job{Count: 2, Value: 2.5}))
	two := warpbox.Struct{Bytes: bytes, Pointers: map[uint32]warpbox.Pointer{0: x.At(1)}}
	check(must(module.Kernel("fill")).Launch(warpbox.Grid(1, 4), two))
	show("struct", x)
	elapsed := must(put.Time(one, x.At(3), nil, -3, 2))
	check(x.Wait())
	show("pointer", x)
	if elapsed > 0 && len(module.KernelNames()) == 3 {
		fmt.Println("timed: yes")
	}
	show("variable", must(warpbox.Variable[uint32](module, "calls")))

	closed := must(warpbox.Zeroed[float32](1))
	check(errors.Join(closed.Close(), closed.Close()))
	_, unnamed := module.Kernel("\xff")
	outcomes := []error{
		put.Launch(one, x, nil, 256, 1), put.Launch(one, x, nil, 1.5, 1), put.Launch(one, x, nil, 1, 1e300),
		put.Launch(one, 64, nil, 1, 1), put.Launch(one), put.Launch(one, closed, nil, 1, 1),
		put.Launch(one, []float32{1}, nil, 1, 1), unnamed,
	}
	refused := slices.DeleteFunc(outcomes, func(err error) bool { return !errors.Is(err, warpbox.ErrInvalidArgument) })
	fmt.Println("refused:", len(refused), "of 8")

	check(must(x.Slice(1, 4)).CopyFrom(must(x.Slice(0, 3))))
	show("copy", x)
	show("cast", must(warpbox.Cast[uint32](must(x.Slice(3, 4)))))
}

func types() {
	widen := must(must(warpbox.FromPTX(ptx)).Kernel("widen"))
	one := warpbox.Grid(1, 1)
	x := must(warpbox.Zeroed[float32](4))
	check(widen.Launch(one, x, 0.75))
	check(widen.Launch(one, x.At(1), 2))
	check(widen.Launch(one, x.At(2), warpbox.BFloat16(0x3f80)))
	check(widen.Launch(one, must(warpbox.Cast[byte](x)).At(12), float32(3)))
	show("types", x)
	var refusal *warpbox.Error
	if errors.As(widen.Launch(one, must(warpbox.Zeroed[float64](1)), 1), &refusal) {
		fmt.Println("wrong elements:", refusal.Details["kind"])
	}
}

func sources() {
	source := "#include \"two.h\"\ntemplate <int N> __global__ void set(int* x) { *x = N + TEN + TWO; }"
	module := must(warpbox.FromCUDA(source, warpbox.CUDAOptions{
		Flags: []string{"-DTEN=10"}, Headers: map[string]string{"two.h": "#define TWO 2"}, Instantiations: []string{"set<30>"},
	}))
	x := must(warpbox.Zeroed[int32](1))
	check(must(module.Kernel("set<30>")).Launch(warpbox.Grid(1, 1), x))
	show("cuda", x)
	show("file", must(warpbox.LoadFile[byte]("/data/abc.txt", 1, warpbox.ToEnd)))
}

func times[T warpbox.Real](a, b T) T {
	c := must(warpbox.Zeroed[T](1))
	check(warpbox.MatMul(1, 1, 1, must(warpbox.FromSlice([]T{a})), must(warpbox.FromSlice([]T{b})), c))
	return must(c.ToSlice())[0]
}

func products() {
	type matrix = warpbox.Matrix[float32]
	a := must(warpbox.FromSlice([]float32{1, 2, 3, 4, 5, 6}))
	b := must(warpbox.FromSlice([]float32{7, 8, 9, 10, 11, 12}))
	c := must(warpbox.Zeroed[float32](4))
	check(warpbox.MatMul(2, 2, 3, a, b, c))
	show("matmul", c)
	product := warpbox.Product{M: 2, N: 2, K: 3, Batches: 1, Alpha: 1}
	check(warpbox.Gemm(product, matrix{Data: a}, matrix{Data: a, Transposed: true}, matrix{Data: c}))
	show("transposed", c)
	// 2 * 0.5, and 1 * 2.
	fmt.Printf("halves: %x %x\n", times[warpbox.Float16](0x4000, 0x3800), times[warpbox.BFloat16](0x3f80, 0x4000))
}

// Far more than the quota and the guest's memory hold, with nothing closed, while the collector runs.
func garbage() {
	var all sync.WaitGroup
	for worker := range uint32(3) {
		all.Add(1)
		go func() {
			defer all.Done()
			for round := range uint32(24) {
				buffer := must(warpbox.Zeroed[uint32](1 << 20))
				check(buffer.Fill(worker<<8 | round))
				if values := must(buffer.ToSlice()); values[0] != worker<<8|round || values[1<<20-1] != values[0] {
					panic("a read went astray")
				}
			}
		}()
	}
	all.Wait()
	// These make no garbage of Go's own.
	for range 8 {
		must(warpbox.Zeroed[byte](40 << 20))
	}
	kept := must(warpbox.Zeroed[byte](25 << 20))
	must(warpbox.Zeroed[byte](25 << 20))
	check(warpbox.Put("kept", kept))
}

func main() {
	arguments()
	types()
	sources()
	products()
	garbage()
	fmt.Println("limits:", warpbox.Limits().MaxThreadsPerBlock, warpbox.Limits().MemoryQuotaBytes)
}
