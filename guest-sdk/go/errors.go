package warpbox

import (
	"fmt"
	"unicode/utf8"

	"warpbox/internal/abi"
)

// Code is the kind of a failure, as the WIT spells it. Test for one with errors.Is(err, ErrKernelFault).
type Code string

// The WIT's error-code describes each.
const (
	ErrInvalidArgument Code = "invalid-argument"
	ErrNotFound        Code = "not-found"
	ErrCompileFailed   Code = "compile-failed"
	ErrKernelRejected  Code = "kernel-rejected"
	ErrKernelFault     Code = "kernel-fault"
	ErrTimedOut        Code = "timed-out"
	ErrQuotaExceeded   Code = "quota-exceeded"
	ErrOutOfMemory     Code = "out-of-memory"
	ErrDeviceLost      Code = "device-lost"
	ErrUnsupported     Code = "unsupported"
	ErrAccessDenied    Code = "access-denied"
	ErrCancelled       Code = "cancelled"
	ErrOther           Code = "other"
)

var codes = [...]Code{
	ErrInvalidArgument, ErrNotFound, ErrCompileFailed, ErrKernelRejected, ErrKernelFault, ErrTimedOut,
	ErrQuotaExceeded, ErrOutOfMemory, ErrDeviceLost, ErrUnsupported, ErrAccessDenied, ErrCancelled, ErrOther,
}

func (c Code) Error() string { return string(c) }

// Error says why a call, or the work that it waited for, failed. Every error of this package is one.
type Error struct {
	Code Code
	// For people: the cause and, where there is one, the remedy.
	Message string
	// For programs: facts such as "kernel", "argument" and "offset".
	Details map[string]string
}

func (e *Error) Error() string { return fmt.Sprintf("error[%s]: %s", e.Code, e.Message) }

// Unwrap returns the code.
func (e *Error) Unwrap() error { return e.Code }

func invalid(format string, values ...any) error {
	return &Error{Code: ErrInvalidArgument, Message: fmt.Sprintf(format, values...)}
}

func errClosed() error { return invalid("the buffer, module or kernel is nil, or has been closed") }

// The host would answer other text with a trap.
func checkText(texts ...string) error {
	for _, text := range texts {
		if !utf8.ValidString(text) {
			return invalid("the string %.40q is not UTF-8", text)
		}
	}
	return nil
}

// failure is the error in a result whose cases start at offset, or nil.
func failure(result abi.Value, offset int) error {
	if result.U8(0) == 0 {
		return nil
	}
	details := map[string]string{}
	for _, pair := range result.Items(offset+12, 16) {
		details[pair.Text(0)] = pair.Text(8)
	}
	return &Error{Code: codes[result.U8(offset)], Message: result.Text(offset + 4), Details: details}
}
