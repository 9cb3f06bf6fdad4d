package main

import (
	_ "embed"
	"fmt"
	"log"

	"warpbox"
)

//go:embed kernels.ptx
var ptx string

func main() {
	saxpy := must(must(warpbox.FromPTX(ptx)).Kernel("saxpy"))
	x := must(warpbox.FromSlice([]float32{1, 2, 3}))
	y := must(warpbox.FromSlice([]float32{2, 2, 2}))
	if err := saxpy.Launch(warpbox.Covering(3), 3, 3.0, x, y); err != nil {
		log.Fatal(err)
	}
	ys := must(y.ToSlice()) // Reading waits for the launch.
	fmt.Println("3x + 2 =", ys[0], ys[1], ys[2])
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
