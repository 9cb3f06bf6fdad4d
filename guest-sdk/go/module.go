package warpbox

import (
	"maps"
	"slices"

	"warpbox/internal/abi"
)

// Module is compiled kernels, with their own copy of their variables. The host caches compilation by content.
type Module struct{ handle *abi.Handle }

// CUDAOptions says how to compile CUDA C++.
type CUDAOptions struct {
	// From a fixed set, such as "-DTILE=32" and "--use_fast_math".
	Flags []string
	// The text of each header that the source can include, by its name.
	Headers map[string]string
	// Templates to instantiate, such as "reduce<float, 256>"; each becomes a kernel's name.
	Instantiations []string
}

func newModule(texts []string, invoke func(c abi.Call, ids []uint32)) (*Module, error) {
	if err := checkText(texts...); err != nil {
		return nil, err
	}
	handle, err := create(nil, dropModule, invoke)
	if err != nil {
		return nil, err
	}
	return &Module{handle}, nil
}

// FromPTX loads PTX.
func FromPTX(ptx string) (*Module, error) {
	return newModule([]string{ptx}, func(c abi.Call, _ []uint32) { hostFromPTX(ptx, c.Out()) })
}

// FromCUDA compiles CUDA C++, for which the host needs NVRTC.
func FromCUDA(source string, options CUDAOptions) (*Module, error) {
	var headers []string
	for _, name := range slices.Sorted(maps.Keys(options.Headers)) {
		headers = append(headers, name, options.Headers[name])
	}
	all := slices.Concat([]string{source}, options.Flags, headers, options.Instantiations)
	return newModule(all, func(c abi.Call, _ []uint32) {
		flags := texts(c, options.Flags)
		// A list of pairs of strings lies in memory as a list of twice as many strings does.
		pairs := texts(c, headers)
		names := texts(c, options.Instantiations)
		hostFromCUDA(source, flags.Address, flags.Length, pairs.Address, pairs.Length/2, names.Address, names.Length, c.Out())
	})
}

func texts(c abi.Call, texts []string) abi.Span {
	spans := make([]abi.Span, len(texts))
	for i, text := range texts {
		spans[i] = c.Text(text)
	}
	return abi.List(c, spans)
}

func (m *Module) raw() *abi.Handle {
	if m == nil {
		return nil
	}
	return m.handle
}

// Close releases the module. Its kernels stay usable. It never fails.
func (m *Module) Close() error {
	m.raw().Close()
	return nil
}

// Kernel finds a kernel by its symbol, or by its C++ name where that is unambiguous.
func (m *Module) Kernel(name string) (*Kernel, error) {
	if err := checkText(name); err != nil {
		return nil, err
	}
	handle, err := create(handles{m.raw()}, dropKernel, func(c abi.Call, ids []uint32) { hostKernel(ids[0], name, c.Out()) })
	if err != nil {
		return nil, err
	}
	return &Kernel{handle}, nil
}

// KernelNames lists the module's kernels, or nothing once it is closed.
func (m *Module) KernelNames() (names []string) {
	c := abi.Begin()
	defer c.End()
	if id := c.Borrow(m.raw()); id != 0 {
		hostKernelNames(id, c.Out())
		for _, item := range c.Result().Items(0, 8) {
			names = append(names, item.Text(0))
		}
	}
	return names
}

// Variable returns a __device__ or __constant__ variable.
func Variable[T Element](module *Module, name string) (*Buffer[T], error) {
	if err := checkText(name); err != nil {
		return nil, err
	}
	return newBuffer[T](handles{module.raw()}, func(c abi.Call, ids []uint32) { hostVariable(ids[0], name, c.Out()) })
}
