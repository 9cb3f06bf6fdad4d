// Answers with 3x + 2 for each number in the request's body, or for 1, 2 and 3 if it has none.
package main

import (
	_ "embed"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"warpbox"
	"warpbox/function"
)

//go:embed kernels.ptx
var ptx string

func init() { function.Handle(http.HandlerFunc(handle)) }

// The host never runs this.
func main() {}

func handle(w http.ResponseWriter, r *http.Request) {
	var xs []float32
	for _, word := range strings.Fields(string(must(io.ReadAll(r.Body)))) {
		if number, err := strconv.ParseFloat(word, 32); err == nil {
			xs = append(xs, float32(number))
		}
	}
	if len(xs) == 0 {
		xs = []float32{1, 2, 3}
	}

	saxpy := must(must(warpbox.FromPTX(ptx)).Kernel("saxpy"))
	x := must(warpbox.FromSlice(xs))
	defer x.Close()
	y := must(warpbox.FromSlice(slices.Repeat([]float32{2}, len(xs))))
	defer y.Close()
	if err := saxpy.Launch(warpbox.Covering(len(xs)), len(xs), 3.0, x, y); err != nil {
		panic(err)
	}
	fmt.Fprintln(w, "3x + 2 =", strings.Trim(fmt.Sprint(must(y.ToSlice())), "[]"))
}

// A panic goes to the log, and the caller gets a 500.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
