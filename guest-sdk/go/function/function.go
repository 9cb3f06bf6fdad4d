// Package function serves a net/http handler as a function of `warpbox serve`. The project needs
// `http = true`. The host never runs main, so call Handle from init.
package function

import (
	"fmt"
	"net/http"
	"os"
)

var handler http.Handler = http.DefaultServeMux

// Handle sets what answers every request. Without it, that is http.DefaultServeMux.
//
// If the handler panics, that goes to the log, and the caller gets a bare 500, or a broken body if some was
// already sent. Its ResponseWriter is an http.Flusher.
func Handle(h http.Handler) { handler = h }

//go:wasmexport wasi:http/incoming-handler@0.2.12#handle
func serve(incoming, out uint32) {
	defer requestDrop(incoming)
	body := openBody(incoming)
	defer body.Close()
	w := &response{out: out, header: http.Header{}}
	defer func() {
		if reason := recover(); reason != nil {
			fmt.Fprintln(os.Stderr, "the handler panicked:", reason)
			w.abandon()
		}
	}()
	if request, err := readHead(incoming, body); err != nil {
		http.Error(w, "the request's address is malformed", http.StatusBadRequest)
	} else {
		w.isHead = request.Method == http.MethodHead
		handler.ServeHTTP(w, request)
	}
	w.finish()
}
