package function

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"unicode/utf8"

	"warpbox/internal/abi"
)

var errBroken = errors.New("the response was broken off")

// A response is held back until it has a piece's worth, so that a short one is sent with its length.
type response struct {
	out    uint32
	header http.Header
	isHead bool
	// These two are fixed by WriteHeader.
	status int
	head   http.Header
	unsent []byte
	// These are 0 until the head is sent.
	body, stream uint32
	err          error
}

func (w *response) Header() http.Header { return w.header }

func (w *response) WriteHeader(status int) {
	if status < 100 || status > 999 {
		panic(fmt.Sprintf("invalid WriteHeader code %d", status))
	}
	if w.status == 0 && status >= 200 {
		w.status = status
		w.head = w.header.Clone()
	}
}

func (w *response) hasBody() bool {
	return w.status != http.StatusNoContent && w.status != http.StatusNotModified
}

func (w *response) Write(data []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	if !w.hasBody() {
		return 0, http.ErrBodyNotAllowed
	}
	for rest := data; len(rest) > 0 && w.err == nil; {
		taken := min(len(rest), pieceBytes-len(w.unsent))
		w.unsent = append(w.unsent, rest[:taken]...)
		rest = rest[taken:]
		if len(w.unsent) == pieceBytes {
			w.Flush()
		}
	}
	if w.err != nil {
		return 0, w.err
	}
	return len(data), nil
}

// As in net/http, a header that HTTP does not allow is left out.
func (w *response) start(c abi.Call) {
	if _, isSet := w.head["Content-Type"]; !isSet && len(w.unsent) > 0 {
		w.head.Set("Content-Type", http.DetectContentType(w.unsent))
	}
	fields := fieldsNew()
	for name, values := range w.head {
		for _, value := range values {
			if utf8.ValidString(name) {
				fieldsAppend(fields, name, value, c.Out())
			}
		}
	}
	head := responseNew(fields)
	responseSetStatus(head, uint32(w.status))
	responseBody(head, c.Out())
	w.body = c.Result().U32(4)
	outgoingStream(w.body, c.Out())
	w.stream = c.Result().U32(4)
	responseSet(w.out, 0, head, 0, 0, 0, 0, 0, 0)
}

func (w *response) Flush() {
	w.WriteHeader(http.StatusOK)
	c := abi.Begin()
	defer c.End()
	if w.body == 0 {
		w.start(c)
	}
	if !w.isHead && w.err == nil {
		if isSent := send(c, w.stream, w.unsent); !isSent {
			w.err = errBroken
		}
	}
	w.unsent = w.unsent[:0]
}

func send(c abi.Call, stream uint32, data []byte) bool {
	for len(data) > 0 {
		streamRoom(stream, c.Out())
		if streamFailure(c.Result(), 8) != nil {
			return false
		}
		if room := min(c.Result().U64(8), uint64(len(data))); room == 0 {
			streamFlush(stream, c.Out())
		} else {
			piece := abi.List(c, data[:room])
			streamWrite(stream, piece.Address, piece.Length, c.Out())
			data = data[room:]
		}
		if streamFailure(c.Result(), 4) != nil {
			return false
		}
	}
	return true
}

func (w *response) finish() {
	w.WriteHeader(http.StatusOK)
	if w.body == 0 && w.hasBody() && !w.isHead && w.head.Get("Content-Length") == "" {
		w.head.Set("Content-Length", strconv.Itoa(len(w.unsent)))
	}
	w.Flush()
	c := abi.Begin()
	defer c.End()
	outputDrop(w.stream)
	outgoingFinish(w.body, 0, 0, c.Out())
	w.err = errBroken
}

func (w *response) abandon() {
	if w.body == 0 {
		*w = response{out: w.out, status: http.StatusInternalServerError, head: http.Header{}}
		w.finish()
		return
	}
	outputDrop(w.stream)
	outgoingDrop(w.body)
}
