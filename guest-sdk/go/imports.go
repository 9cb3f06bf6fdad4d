package warpbox

import "unsafe"

//go:wasmimport warpbox:gpu/compute@0.1.0 limits
func hostLimits(out unsafe.Pointer)

//go:wasmimport warpbox:gpu/compute@0.1.0 synchronize
func hostSynchronize(out unsafe.Pointer)

//go:wasmimport warpbox:gpu/compute@0.1.0 [static]buffer.zeroed
func hostZeroed(size uint64, out unsafe.Pointer)

//go:wasmimport warpbox:gpu/compute@0.1.0 [static]buffer.from-bytes
func hostFromBytes(data, length uint32, out unsafe.Pointer)

//go:wasmimport warpbox:gpu/compute@0.1.0 [method]buffer.size
func hostSize(buffer uint32) uint64

//go:wasmimport warpbox:gpu/compute@0.1.0 [method]buffer.slice
func hostSlice(buffer uint32, offset, size uint64, out unsafe.Pointer)

//go:wasmimport warpbox:gpu/compute@0.1.0 [method]buffer.read-only
func hostReadOnly(buffer uint32, out unsafe.Pointer)

//go:wasmimport warpbox:gpu/compute@0.1.0 [method]buffer.write
func hostWrite(buffer uint32, offset uint64, data, length uint32, out unsafe.Pointer)

//go:wasmimport warpbox:gpu/compute@0.1.0 [method]buffer.read
func hostRead(buffer uint32, offset, size uint64, out unsafe.Pointer)

//go:wasmimport warpbox:gpu/compute@0.1.0 [method]buffer.fill
func hostFill(buffer, pattern, length uint32, out unsafe.Pointer)

//go:wasmimport warpbox:gpu/compute@0.1.0 [method]buffer.copy-from
func hostCopyFrom(buffer, source uint32, out unsafe.Pointer)

//go:wasmimport warpbox:gpu/compute@0.1.0 [method]buffer.wait
func hostWait(buffer uint32, out unsafe.Pointer)

//go:wasmimport warpbox:gpu/compute@0.1.0 [resource-drop]buffer
func hostBufferDrop(buffer uint32)

//go:wasmimport warpbox:gpu/compute@0.1.0 [static]module.from-ptx
func hostFromPTX(ptx string, out unsafe.Pointer)

//go:wasmimport warpbox:gpu/compute@0.1.0 [static]module.from-cuda
func hostFromCUDA(source string, flags, flagCount, headers, headerCount, names, nameCount uint32, out unsafe.Pointer)

//go:wasmimport warpbox:gpu/compute@0.1.0 [method]module.kernel
func hostKernel(module uint32, name string, out unsafe.Pointer)

//go:wasmimport warpbox:gpu/compute@0.1.0 [method]module.kernel-names
func hostKernelNames(module uint32, out unsafe.Pointer)

//go:wasmimport warpbox:gpu/compute@0.1.0 [method]module.variable
func hostVariable(module uint32, name string, out unsafe.Pointer)

//go:wasmimport warpbox:gpu/compute@0.1.0 [resource-drop]module
func hostModuleDrop(module uint32)

//go:wasmimport warpbox:gpu/compute@0.1.0 [method]kernel.launch-typed
func hostLaunch(kernel, gx, gy, gz, bx, by, bz, shared, args, count uint32, out unsafe.Pointer)

//go:wasmimport warpbox:gpu/compute@0.1.0 [method]kernel.launch-typed-timed
func hostLaunchTimed(kernel, gx, gy, gz, bx, by, bz, shared, args, count uint32, out unsafe.Pointer)

//go:wasmimport warpbox:gpu/compute@0.1.0 [resource-drop]kernel
func hostKernelDrop(kernel uint32)

//go:wasmimport warpbox:gpu/compute@0.1.0 [method]timing.elapsed-ns
func hostElapsed(timing uint32, out unsafe.Pointer)

//go:wasmimport warpbox:gpu/compute@0.1.0 [resource-drop]timing
func hostTimingDrop(timing uint32)

//go:wasmimport warpbox:gpu/store@0.1.0 load-file
func hostLoadFile(path string, offset uint64, hasSize bool, size uint64, out unsafe.Pointer)

//go:wasmimport warpbox:gpu/store@0.1.0 put
func hostPut(key string, value uint32, out unsafe.Pointer)

//go:wasmimport warpbox:gpu/store@0.1.0 get
func hostGet(key string, out unsafe.Pointer)

//go:wasmimport warpbox:gpu/store@0.1.0 remove
func hostRemove(key string, out unsafe.Pointer)

//go:wasmimport warpbox:gpu/blas@0.1.0 gemm
func hostGemm(arguments uint32, out unsafe.Pointer)

//go:wasmimport warpbox:gpu/compute@0.1.0 [resource-drop]descriptor
func hostDescriptorDrop(descriptor uint32)

//go:wasmimport warpbox:gpu/plans@0.1.0 start
func hostPlanStart(out unsafe.Pointer)

//go:wasmimport warpbox:gpu/plans@0.1.0 buffer-input
func hostBufferInput(size uint64, element uint32, out unsafe.Pointer)

//go:wasmimport warpbox:gpu/plans@0.1.0 number-input
func hostNumberInput(out unsafe.Pointer)

//go:wasmimport warpbox:gpu/plans@0.1.0 finish
func hostPlanFinish(out unsafe.Pointer)

//go:wasmimport warpbox:gpu/plans@0.1.0 abandon
func hostPlanAbandon()

//go:wasmimport warpbox:gpu/plans@0.1.0 [method]plan.run
func hostPlanRun(plan, args, count uint32, out unsafe.Pointer)

//go:wasmimport warpbox:gpu/plans@0.1.0 [resource-drop]plan
func hostPlanDrop(plan uint32)

//go:wasmimport warpbox:gpu/plans@0.1.0 put
func hostPutPlan(key string, plan uint32, out unsafe.Pointer)

//go:wasmimport warpbox:gpu/plans@0.1.0 get
func hostGetPlan(key string, out unsafe.Pointer)
