package function

import (
	"io"
	"net/http"
	"net/url"
	"strconv"

	"warpbox/internal/abi"
)

const pieceBytes = 64 << 10

var methods = [...]string{"GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH"}

func readHead(incoming uint32, body io.ReadCloser) (*http.Request, error) {
	c := abi.Begin()
	defer c.End()
	r := &http.Request{Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Header: http.Header{}, Body: body}
	requestMethod(incoming, c.Out())
	if int(c.Result().U8(0)) < len(methods) {
		r.Method = methods[c.Result().U8(0)]
	} else {
		r.Method = c.Result().Text(4)
	}
	r.RequestURI = "/"
	requestPath(incoming, c.Out())
	if c.Result().U8(0) != 0 {
		r.RequestURI = c.Result().Text(4)
	}
	requestAuthority(incoming, c.Out())
	if c.Result().U8(0) != 0 {
		r.Host = c.Result().Text(4)
	}
	fields := requestHeaders(incoming)
	fieldsEntries(fields, c.Out())
	fieldsDrop(fields)
	for _, entry := range c.Result().Items(0, 16) {
		r.Header.Add(entry.Text(0), entry.Text(8))
	}
	var err error
	if r.ContentLength, err = strconv.ParseInt(r.Header.Get("Content-Length"), 10, 64); err != nil {
		r.ContentLength = -1
	}
	r.URL, err = url.ParseRequestURI(r.RequestURI)
	return r, err
}

type bodyReader struct{ body, stream uint32 }

// Neither call fails, unless it is made twice.
func openBody(incoming uint32) *bodyReader {
	c := abi.Begin()
	defer c.End()
	requestConsume(incoming, c.Out())
	body := c.Result().U32(4)
	incomingStream(body, c.Out())
	return &bodyReader{body, c.Result().U32(4)}
}

func (b *bodyReader) Read(place []byte) (int, error) {
	c := abi.Begin()
	defer c.End()
	if b.body == 0 {
		return 0, http.ErrBodyReadAfterClose
	}
	for len(place) > 0 {
		streamRead(b.stream, uint64(min(len(place), pieceBytes)), c.Out())
		if err := streamFailure(c.Result(), 4); err != nil {
			return 0, err
		}
		if piece := c.Result().Bytes(4); len(piece) > 0 {
			return copy(place, piece), nil
		}
	}
	return 0, nil
}

func (b *bodyReader) Close() error {
	defer abi.Begin().End()
	if b.body != 0 {
		inputDrop(b.stream)
		incomingDrop(b.body)
		b.body = 0
	}
	return nil
}

// streamFailure is the stream-error in a result whose cases start at offset, or nil.
func streamFailure(result abi.Value, offset int) error {
	switch {
	case result.U8(0) == 0:
		return nil
	case result.U8(offset) == 0:
		errorDrop(result.U32(offset + 4))
		return io.ErrUnexpectedEOF
	}
	return io.EOF
}
